package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/rabbitmq"
)

// use is what the config wants of a queue.
type use struct{ consumed, ordered bool }

// queues has those that the config consumes, or publishes straight to.
func (e *exam) queues() (uses map[string]use, needsBroker bool) {
	uses = map[string]use{}
	for _, h := range e.cfg.Handlers {
		needsBroker = needsBroker || len(h.Consume)+len(h.Publish) > 0
		for _, source := range h.Consume {
			uses[source.Value.Queue] = use{true, uses[source.Value.Queue].ordered || source.Value.OrderKey != ""}
		}
		for _, event := range h.Publish {
			if _, known := uses[event.RoutingKey]; !known && event.Exchange == "" && !event.DropUnroutable {
				uses[event.RoutingKey] = use{}
			}
		}
	}
	delete(uses, "") // a name whose variable is unset
	return uses, needsBroker
}

func (e *exam) broker(ctx context.Context) {
	uses, needed := e.queues()
	if len(e.cfg.Brokers) == 0 {
		if needed {
			e.add(Warning, "broker", "Set broker in the config, --broker or ONCEWARD_BROKER.", "Handlers consume or publish, and there is no broker to check.")
		}
		return
	}
	conn, err := e.dial()
	if err != nil {
		e.add(Problem, "broker", "Check the config's broker, that it is running, and that this user may use the virtual host.", "%v", err)
		return
	}
	hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	e.add(OK, "broker", "", "Connected to %v %v.", conn.Properties["product"], conn.Properties["version"])
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		limit := time.AfterFunc(patience, hangUp)
		q, err := probe(conn, name)
		limit.Stop()
		e.judgeQueue(name, q, uses[name], !strings.HasPrefix(fmt.Sprint(conn.Properties["version"]), "3."), err)
	}
	if needed {
		e.add(Unseen, "queue", `Look for message-ttl, expires, max-length and delivery-limit in "rabbitmqctl list_policies" and "list_operator_policies".`,
			"AMQP shows neither policies, which can also drop messages, nor the queues behind an exchange.")
	}
}

func (e *exam) dial() (*amqp.Connection, error) {
	// The client's check of the URLs never quotes one, as the library's would.
	client, err := rabbitmq.New(rabbitmq.Config{URLs: e.cfg.Brokers, TLS: e.cfg.BrokerTLS})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var failures []error
	for _, url := range e.cfg.Brokers {
		conn, err := amqp.DialConfig(strings.TrimSpace(url), amqp.Config{TLSClientConfig: e.cfg.BrokerTLS.Clone(), Dial: amqp.DefaultDial(5 * time.Second)})
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("connecting to the broker: %w", errors.Join(failures...))
}

// judgeQueue reports what a probe found. unseen is why it could not find everything.
func (e *exam) judgeQueue(name string, q queue, u use, limitsByDefault bool, unseen error) {
	before := len(e.findings)
	switch {
	case unseen != nil:
		e.add(Unseen, "queue", `See "rabbitmqctl list_queues name durable arguments".`, "%q: %v", name, unseen)
	case !q.exists && u.consumed:
		e.add(Warning, "queue", "Check its name. If that is right, serve declares it as a quorum queue.", "%q does not exist yet.", name)
	case !q.exists:
		e.add(Problem, "queue", "Declare it, or correct the routing key.", "%q does not exist, so its events will stay in the outbox.", name)
	default:
		for _, r := range q.risks(u, limitsByDefault) {
			e.add(r.level, "queue", r.remedy, "%q %s.", name, r.what)
		}
	}
	if len(e.findings) == before {
		e.add(OK, "queue", "", "%q has no argument that drops messages.", name)
	}
}

type risk struct {
	level        Level
	what, remedy string
}

// fewDeliveries is a limit that crashes and restarts alone could reach.
const fewDeliveries = 1000

func (q queue) risks(u use, limitsByDefault bool) (risks []risk) {
	const replace, deadLetter = "Replace it with a quorum queue", "give it a dead-letter exchange"
	note := func(applies bool, level Level, what, remedy string) {
		if applies {
			risks = append(risks, risk{level, what, remedy})
		}
	}
	has := func(argument string) bool { return q.arguments[argument] != nil }
	kind := q.arguments[amqp.QueueTypeArg]
	note(!q.durable, Problem, "is not durable, and is lost when the broker restarts", replace+".")
	note(q.autoDelete, Problem, "is deleted with its messages when its last consumer leaves", replace+".")
	note(has("x-expires"), Problem, "is deleted with its messages when it goes unused (x-expires)", replace+" that has no x-expires.")
	note(q.durable && (kind == nil || kind == amqp.QueueTypeClassic), Warning,
		"is a classic queue, which can lose confirmed messages in a power cut", replace+".")
	note(kind == amqp.QueueTypeStream, Warning, "is a stream, whose messages are removed by age and size, not when they are handled", replace+".")
	note(u.ordered && q.arguments[amqp.SingleActiveConsumerArg] != true, Problem,
		"gives order keys but has no single active consumer, so two processes can reorder them", replace+" that has x-single-active-consumer.")
	if has("x-dead-letter-exchange") {
		return risks
	}
	note(has("x-message-ttl"), Problem, "drops messages that wait too long (x-message-ttl)", "Remove the argument, or "+deadLetter+".")
	note((has("x-max-length") || has("x-max-length-bytes")) && !strings.HasPrefix(fmt.Sprint(q.arguments["x-overflow"]), "reject-publish"), Problem,
		"drops its oldest messages when it is full (x-max-length)", "Set x-overflow to reject-publish, or "+deadLetter+".")
	limit, limited := q.arguments["x-delivery-limit"].(int64)
	if !limited && limitsByDefault {
		limit, limited = 20, kind == amqp.QueueTypeQuorum
	}
	note(limited && limit < fewDeliveries && (limit >= 0 || !limitsByDefault), Warning,
		fmt.Sprintf("drops a message after %d redeliveries unless a policy says otherwise, and every crash of a consumer counts", max(limit, 0)),
		"Set its delivery limit to 1000000000, or "+deadLetter+".")
	return risks
}
