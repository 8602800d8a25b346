package onceward

import "github.com/onceward/onceward/internal/engine"

type (
	// Source says which of a queue's messages are jobs of one type.
	Source = engine.Source
	// Binding routes an exchange's messages to a queue.
	Binding = engine.Binding
	// Message is what a producer sent.
	Message = engine.Message
	// Route is the job that a message stands for.
	Route = engine.Route
)

// Consume makes the messages of a queue jobs of this type, once the App runs. Each is acknowledged
// after the commit that accounts for it. One that has no key, matches no handler or conflicts with a
// stored key is kept as a failed job.
func (t *Type[T]) Consume(source Source) *Type[T] {
	t.app.engine.Mistake(t.app.engine.Consume(t.name, source))
	return t
}

// Route consumes a queue with a function that says which job each message is. It must be quick, give
// the same answer for every copy of a message, and take the key from an id that the producer chose,
// never from a hash of the body. If it fails, the message is kept as a failed job, unless the error
// is ErrIgnore.
func (a *App) Route(queue string, route func(*Message) (Route, error), bindings ...Binding) {
	a.engine.Mistake(a.engine.Route(queue, false, route, bindings))
}

// RouteInOrder is Route for a function that gives order keys. The queue needs a single active
// consumer, and is declared so if it is missing.
func (a *App) RouteInOrder(queue string, route func(*Message) (Route, error), bindings ...Binding) {
	a.engine.Mistake(a.engine.Route(queue, true, route, bindings))
}
