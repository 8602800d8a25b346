package check

import "slices"

// A Cause is the likely reason for a lost or doubled effect.
type Cause struct{ Fault, Fix string }

func (c Cause) String() string { return "Likely cause: " + c.Fault + " Usual fix: " + c.Fix }

const oneTransaction = "insert the key into a table with a unique constraint, in the same transaction as the effect; " +
	"skip the effect if the key is there; acknowledge after the commit."

// The causes that can be told apart.
var (
	causeAutoAck = Cause{"the consumer uses automatic acknowledgement, so the broker forgets a message as it sends it.",
		"turn it off, and acknowledge after the commit."}
	causeAckFirst = Cause{"the consumer acknowledges before its work is safe.",
		"acknowledge after the commit. If it does store the message first and takes it up much later, raise --settle."}
	causeKeyFirst = Cause{"the key is recorded before the effect and apart from it, so a redelivery is skipped though the work was never done.",
		oneTransaction + " If it does take up unfinished work much later, raise --settle."}
	causeBodyAsKey = Cause{"duplicates are recognised by the body, so two real messages that look alike become one.",
		"recognise them by an id that the producer assigns. If that id is in the body, write " + Placeholder + " in its place in the message file."}
	causeDropped = Cause{"the consumer acknowledged a message that it did not apply, perhaps after an error.",
		"acknowledge only after a commit, and requeue or keep what fails."}
	causeNoKey       = Cause{"the consumer does not recognise a message that it has applied.", oneTransaction}
	causeKeyInMemory = Cause{"keys are remembered in memory, which a restart wipes and a second instance does not share.", oneTransaction}
	causeKeyLast     = Cause{"the key is recorded after the effect and apart from it, so a crash between the two repeats the effect.", oneTransaction}
	causeUnlocked    = Cause{"the consumer looks for the key and records it later, with no lock, so two instances both find it missing.", oneTransaction}
)

func lossCause(t *trial, h history, autoAck bool, earlier []Cause) Cause {
	switch {
	case t.name == sameBody:
		return causeBodyAsKey
	case !t.kills:
		return causeDropped
	case autoAck:
		return causeAutoAck
	case slices.Contains(earlier, causeAckFirst):
		// Any later kill can end work that was acknowledged, on a redelivery too.
		return causeAckFirst
	case t.name == killedTwice && h.delivered > 2, t.name != killedTwice && h.redelivered > 0:
		// The delivery that was acknowledged came after one that the consumer could begin.
		return causeKeyFirst
	}
	return causeAckFirst
}

// doublingCause prefers a fault that an earlier, gentler trial showed, since it explains later ones too.
func doublingCause(t *trial, earlier []Cause) Cause {
	switch {
	case t.name == duplicate, slices.Contains(earlier, causeNoKey):
		return causeNoKey
	case t.name == restarted, slices.Contains(earlier, causeKeyInMemory):
		return causeKeyInMemory
	case t.name == twoInstances:
		return causeUnlocked
	case t.kills:
		return causeKeyLast
	}
	return causeNoKey
}
