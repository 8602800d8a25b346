//go:build linux || darwin

package check

import (
	"context"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/testenv"
)

// acknowledgedWork is a settling time in which a consumer that acknowledges first ends its work.
// Otherwise the next run's kill loses a redelivered message, which points to another cause.
const acknowledgedWork = 2 * time.Second

func TestConvicts(t *testing.T) {
	tests := map[string]func(*testing.T){}
	for _, c := range []struct {
		mode, trial, work string
		cause             Cause
	}{
		{"auto-ack", "kill-on-delivery", "0s", causeAutoAck},
		{"ack-first", "kill-ack-passed", "250ms", causeAckFirst},
		{"ack-first", killedTwice, "250ms", causeAckFirst},
		{"body-as-key", sameBody, "0s", causeBodyAsKey},
		{"no-key", duplicate, "0s", causeNoKey},
		{"memory", restarted, "0s", causeKeyInMemory},
		{"unlocked", twoInstances, "100ms", causeUnlocked},
		{"key-first", "kill-sweep", "20ms", causeKeyFirst},
		{"key-first", afterCommit, "0s", causeKeyFirst},
		{"key-last", afterCommit, "0s", causeKeyLast},
	} {
		tests[c.mode+" "+c.trial] = func(t *testing.T) {
			r := newRig(t, c.mode, c.trial)
			r.slow(c.work)
			if r.Kills, r.Rounds = Defaults().Kills, Defaults().Rounds; c.trial == afterCommit {
				r.usePostgres()
			}
			if c.cause == causeAckFirst {
				r.Settle = acknowledgedWork
			}
			r.convicts(c.cause)
		}
	}
	together(t, tests)
}

func TestClears(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"one transaction": func(t *testing.T) {
			r := newRig(t, "transaction")
			r.usePostgres()
			res := r.expect(Sound)
			if tally := evidence.Count(res.Records); tally[evidence.NotRun] > 0 {
				t.Fatal(table(res))
			}
			for _, name := range []string{"channel-closed", "kill-on-delivery", "kill-ack-dropped", killedTwice, afterCommit} {
				record := res.Records[slices.IndexFunc(res.Records, func(r evidence.Record) bool { return r.Scenario == name })]
				if !slices.ContainsFunc(record.Timeline, func(e evidence.Event) bool { return e.Kind == evidence.Redeliver }) {
					t.Errorf("%s caused no redelivery", name)
				}
			}
		},
		"inbox": func(t *testing.T) { newRig(t, "inbox").expect(Sound) },
		"effects that come long after the settling time": func(t *testing.T) {
			r := newRig(t, "inbox", "kill-on-delivery")
			r.slow("700ms")
			r.Settle = time.Millisecond
			r.expect(Sound)
		},
		"work that is taken over late": func(t *testing.T) {
			r := newRig(t, "inbox", "kill-ack-passed")
			r.script(`TAKEOVER=4s exec "$@"`)
			r.Settle = Defaults().Settle
			r.expect(Sound)
		},
		"single active consumer": func(t *testing.T) {
			r := newRig(t, "transaction", twoInstances)
			_, err := r.channel.QueueDeclare(r.Queue, true, false, false, false, amqp.Table{"x-single-active-consumer": true})
			r.ok(err)
			if text := table(r.expect(Sound)); !strings.Contains(text, "every copy to one instance") {
				t.Fatal(text)
			}
		},
	})
}

func TestCannotJudge(t *testing.T) {
	count := func(sql, reason string) func(*testing.T) {
		return func(t *testing.T) {
			r := newRig(t, "transaction")
			r.Count = sql
			r.cannotJudge(reason)
		}
	}
	together(t, map[string]func(*testing.T){
		"mistyped count":     count("SELECT count(*) FROM legder WHERE op = @key", "no such table"),
		"count of every key": count("SELECT count(*) FROM ledger WHERE @key <> ''", "never published"),
		"count of two":       count("SELECT 2 * count(*) FROM ledger WHERE op = @key", "count of 2, not 1"),
		"count in rows":      count("SELECT 1 FROM ledger WHERE op = @key UNION ALL SELECT 1", "several rows"),
		"rejected sample":    func(t *testing.T) { newRig(t, "reject").cannotJudge("rejected the sample") },
		"failed start":       func(t *testing.T) { newRig(t, "unknown").cannotJudge(`no mode "unknown"`) },
		"no second instance": func(t *testing.T) {
			r := newRig(t, "transaction", twoInstances)
			r.script(`mkdir "` + t.TempDir() + `/lock" && exec "$@"`)
			r.cannotJudge("--skip two-instances")
		},
		"consumer that stops working": func(t *testing.T) {
			r := newRig(t, "transaction", sameBody)
			first := filepath.Join(t.TempDir(), "first")
			r.Count, r.CountCommand = "", `[ -e `+first+` ] || echo "$ONCEWARD_KEY" >`+first+`; echo warning >&2; grep -c "$ONCEWARD_KEY" `+first+` || true`
			r.Timeout = 15 * time.Second
			r.cannotJudge("no effect in 15s either")
		},
	})
}

func TestLeavesOthersAlone(t *testing.T) {
	foreign := func(r *rig) {
		r.ok(r.channel.Publish("", r.Queue, false, false, amqp.Publishing{MessageId: "foreign"}))
	}
	refused := func(r *rig) {
		if _, err := Run(r.Context(), r.Config, io.Discard); err == nil || !strings.Contains(err.Error(), "in use") {
			r.Fatal(err)
		}
	}
	together(t, map[string]func(*testing.T){
		"queue with a message": func(t *testing.T) {
			r := newRig(t, "transaction")
			r.declare()
			foreign(r)
			testenv.Eventually(t, "the message", func() bool { return r.state().Messages == 1 })
			if refused(r); r.state().Messages != 1 {
				t.Fatal("the message is gone")
			}
		},
		"queue with a consumer": func(t *testing.T) {
			r := newRig(t, "transaction")
			r.declare()
			_, err := r.channel.Consume(r.Queue, "", false, false, false, false, nil)
			r.ok(err)
			refused(r)
		},
		"message that arrives meanwhile": func(t *testing.T) {
			r := newRig(t, "requeue")
			res := r.during(func(context.CancelFunc) { foreign(r) })
			testenv.Eventually(t, "only the foreign message to be left", func() bool { return r.state().Messages == 1 })
			if d, _, _ := r.channel.Get(r.Queue, true); d.MessageId != "foreign" || !strings.Contains(table(res), "did not publish") {
				t.Fatalf("left %q\n%s", d.MessageId, table(res))
			}
		},
		"interruption": func(t *testing.T) {
			r := newRig(t, "requeue")
			res := r.during(func(interrupt context.CancelFunc) { interrupt() })
			if state := r.state(); state.Messages+state.Consumers > 0 || !strings.Contains(table(res), "interrupted") {
				t.Fatalf("%+v\n%s", state, table(res))
			}
		},
	})
}

// during calls disturb once the consumer has subscribed, and expects no verdict.
func (r *rig) during(disturb func(interrupt context.CancelFunc)) *Result {
	r.declare()
	ctx, interrupt := context.WithCancel(r.Context())
	defer interrupt()
	var res *Result
	ended := make(chan error, 1)
	go func() {
		var err error
		res, err = Run(ctx, r.Config, io.Discard)
		ended <- err
	}()
	testenv.Eventually(r.T, "the consumer", func() bool { return r.state().Consumers == 1 })
	disturb(interrupt)
	r.ok(<-ended)
	r.inspect(res, Undecided)
	return res
}

func TestPasswordsStayOutOfTheEvidence(t *testing.T) {
	t.Parallel()
	r := newRig(t, "transaction", duplicate)
	broker, err := url.Parse(r.Broker)
	r.ok(err)
	password, _ := broker.User.Password()
	r.script(`echo "connecting to $AMQP_URL as: ` + password + `"; exec "$@"`)
	r.Invocation = []string{"onceward", "check", "--broker", r.Broker}
	text := table(r.expect(Sound))
	files, err := filepath.Glob(filepath.Join(r.Out, "*"))
	r.ok(err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		r.ok(err)
		text += string(content)
	}
	if strings.Contains(text, password) || !strings.Contains(text, "as: xxxxx") {
		t.Fatal("the password is in the evidence, or the consumer's output is not")
	}
}

func TestOtherClients(t *testing.T) {
	need := func(t *testing.T, probe ...string) {
		if err := exec.Command(probe[0], probe[1:]...).Run(); err != nil {
			if os.Getenv("CI") != "" {
				t.Fatalf("%q: %v", probe, err)
			}
			t.Skipf("%q fails", probe)
		}
	}
	pika := func(t *testing.T, mode string, only ...string) *rig {
		need(t, "/usr/bin/python3", "-c", "import pika")
		r := newRig(t, mode, only...)
		r.Command = slices.Replace(r.Command, 3, 4, "/usr/bin/python3", "testdata/consumer.py")
		return r
	}
	amqplib := func(t *testing.T, mode string, only ...string) *rig {
		need(t, "node", "-e", "require('amqplib')")
		r, ledger := newRig(t, mode, only...), t.TempDir()
		r.Command = []string{"env", "LEDGER=" + ledger, "node", "testdata/consumer.js", mode, r.Queue}
		r.Count, r.CountCommand = "", `ls `+ledger+` | grep -c "$ONCEWARD_KEY" || true`
		return r
	}
	together(t, map[string]func(*testing.T){
		"pika sound": func(t *testing.T) {
			pika(t, "transaction", "channel-closed", "kill-ack-dropped", twoInstances).expect(Sound)
		},
		"amqplib sound": func(t *testing.T) {
			amqplib(t, "sound", "channel-closed", "kill-ack-dropped", twoInstances).expect(Sound)
		},
		"pika faulty": func(t *testing.T) {
			r := pika(t, "key-last", twoInstances)
			r.Rounds = 40
			r.convicts(causeUnlocked)
		},
		"amqplib faulty": func(t *testing.T) {
			r := amqplib(t, "ack-first", "kill-ack-passed")
			r.Command = slices.Insert(r.Command, 1, "WORK_MS=500") // the kill must land before the work ends
			r.Settle = acknowledgedWork
			r.convicts(causeAckFirst)
		},
	})
}
