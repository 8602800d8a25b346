package check

import "testing"

func TestALostRedeliveryIsPutDownToAnEarlyAcknowledgementOnceThatIsKnown(t *testing.T) {
	kill, redelivered := &trial{name: "kill-ack-passed", kills: true}, history{delivered: 2, redelivered: 1}
	if got := lossCause(kill, redelivered, false, nil); got != causeKeyFirst {
		t.Errorf("with no other evidence: %v", got)
	}
	if got := lossCause(kill, redelivered, false, []Cause{causeAckFirst}); got != causeAckFirst {
		t.Errorf("after an early acknowledgement: %v", got)
	}
}
