package check

import "context"

// A trial is one kind of fault.
type trial struct {
	name, title, story string
	do                 func(*session, context.Context, *run) error
	// runs is how often it is done, at most. Nil is once.
	runs func(Config) int
	// kills marks a trial that may kill the consumer with work in hand.
	kills bool
}

// The names of the trials that a diagnosis or the order of work depends on.
const (
	clean        = "clean"
	sameBody     = "same-body"
	duplicate    = "duplicate"
	restarted    = "restart"
	twoInstances = "two-instances"
	afterCommit  = "kill-after-commit"
	killedTwice  = "kill-twice"
	otherPayload = "other-payload"
)

func times(n int) func(Config) int { return func(Config) int { return n } }

// trials lists those that kill after those that do not, so that a loss is charged to a kill.
func trials() []*trial {
	return []*trial{
		{name: clean, do: (*session).deliverCleanly, title: "One message, no fault",
			story: "One message must give exactly one effect, or nothing else can be judged."},
		{name: sameBody, do: (*session).repeatBody, title: "Two keys with the same body",
			story: "The first message's body is published under a new key. That is other work, and must have its own effect."},
		{name: duplicate, do: (*session).publishTwice, title: "A message published twice",
			story: "After a message has had its effect it is published again, as by a producer that missed the confirmation."},
		{name: restarted, do: (*session).repeatAfterRestart, title: "A restart, then a duplicate",
			story: "After a message has had its effect the consumer is restarted, and the message is published again."},
		{name: twoInstances, do: (*session).race, runs: func(c Config) int { return c.Rounds }, title: "One key for two instances at once",
			story: "Two instances run. Copies of a message are held back until each has one, then let go together."},
		{name: "channel-closed", do: (*session).closeChannel, kills: true, title: "The acknowledgement withheld, the channel closed",
			story: "The acknowledgement never arrives. The broker closes the channel and delivers the message again."},
		{name: "kill-on-delivery", do: (*session).killOnDelivery, kills: true, title: "SIGKILL as the message arrives",
			story: "The consumer is killed after the broker has sent a message and before it can read it."},
		{name: "kill-ack-dropped", do: (*session).killDroppingAck, kills: true, title: "SIGKILL as the acknowledgement leaves; it is dropped",
			story: "The consumer is killed as it acknowledges, and the broker never hears of it."},
		{name: "kill-ack-passed", do: (*session).killPassingAck, runs: times(4), kills: true, title: "SIGKILL as the acknowledgement leaves; it arrives",
			story: "The consumer is killed as it acknowledges, and the broker forgets the message. The work must be safe by then."},
		{name: "kill-sweep", do: (*session).killAfterDelay, runs: func(c Config) int { return c.Kills }, kills: true, title: "SIGKILL at moments after delivery",
			story: "The consumer is given a few messages and killed while it works, at another moment in each run."},
		{name: killedTwice, do: (*session).killTwice, runs: times(3), kills: true, title: "SIGKILL, and again once the redelivery is acknowledged",
			story: "The consumer is killed as messages arrive. Its successor is killed as it acknowledges one, or a moment later."},
		{name: afterCommit, do: (*session).killAfterCommit, runs: times(6), kills: true, title: "SIGKILL after each database commit",
			story: "The consumer is killed after its first commit for a message, in the next run after its second, and so on."},
		{name: otherPayload, do: (*session).changePayload, title: "One key with another payload (not judged)",
			story: "A key that has had its effect is published with another body. What should follow is the application's choice."},
	}
}

// Skippable names the trials that Config.Skip can leave out.
func Skippable() (names []string) {
	for _, t := range trials() {
		if t.name != clean {
			names = append(names, t.name)
		}
	}
	return names
}
