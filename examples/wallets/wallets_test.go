package wallets_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

// team runs the example's files, with a queue of the test's own.
type team struct {
	*servetest.Server
	broker *servetest.Broker
	db     servetest.Database
	queue  string
}

func newTeam(t *testing.T) team {
	t.Parallel()
	w := team{db: servetest.Database(testenv.Postgres(t)), broker: servetest.Dial(t)}
	w.queue = w.broker.Queue()
	w.Server = w.broker.Start(servetest.Options{File: "onceward.toml", Database: w.db, Edit: func(cfg *config.Config) {
		cfg.Handler("credit").Consume[0].Value.Queue = w.queue
		cfg.Handler("refund").Consume[0].Value.Queue = w.queue
	}}, "credit", "refund", "cashback")
	return w
}

// send publishes payment.json, after replacing pairs of old and new text.
func (w team) send(changes ...string) {
	event, err := os.ReadFile("payment.json")
	if err != nil {
		w.T.Fatal(err)
	}
	w.broker.Send("", w.queue, amqp.Publishing{Body: []byte(strings.NewReplacer(changes...).Replace(string(event)))})
}

func (w team) purchase(id, wallet, cents string) (string, error) {
	out, err := exec.CommandContext(w.T.Context(), w.db.Programs(w.T)+"/psql", string(w.db), "-X",
		"-v", "id="+id, "-v", "wallet="+wallet, "-v", "cents="+cents, "-f", "purchase.sql").CombinedOutput()
	return string(out), err
}

func TestPaymentEventsChangeAWalletOnce(t *testing.T) {
	w := newTeam(t)
	credited := w.broker.Subscribe("amq.topic", "wallet.credited")
	w.send()
	w.send("evt-1", "evt-2", "T00:", "T09:")
	w.send("pay-1", "pay-2", "5000", "700")
	w.send("pay-1", "pay-2", "5000", "700", "succeeded", "refunded")
	w.send("pay-1", "pay-2", "5000", "700", "succeeded", "refunded")
	w.Await("type=credit&key=pay-2&status=completed", nil)
	for _, job := range []string{"type=credit&key=pay-1", "type=refund"} {
		w.Await(job+"&status=completed", func(j servetest.Job) bool { return j.Duplicates == 1 })
	}
	servetest.Contains(t, string(w.broker.Receive(credited).Body), `"wallet": "w-7"`)

	w.send("5000", "9000")
	w.send("pay-1", "pay-3", "5000", "-1")
	w.send("pay-1", "pay-4", "EUR", "JPY")
	w.send("succeeded", "disputed")
	for _, cause := range []string{"key+conflict", "minimum", "EUR", "no+handler+matches"} {
		w.Await("status=failed&error="+cause, nil)
	}
	w.db.Expect(t, "SELECT id || '=' || cents FROM wallets", "w-7=5000")
}

func TestAPurchaseCommitsWithItsJobAndEventOrNotAtAll(t *testing.T) {
	w := newTeam(t)
	made := w.broker.Subscribe("amq.topic", "purchase.made")
	w.send()
	w.Await("status=completed", nil)

	for wallet, refusal := range map[string]string{"w-7": "wallets_cents_check", "nobody's": "no rows"} {
		if out, err := w.purchase("too-dear", wallet, "9900"); err == nil || !strings.Contains(out, refusal) {
			t.Errorf("from %s: %v: %s", wallet, err, out)
		}
	}
	if out, err := w.purchase("order-1", "w-7", "1200"); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if out, err := w.purchase("order-1", "w-7", "1200"); err == nil {
		t.Errorf("the purchase was made twice: %s", out)
	}

	// Whatever a rollback had left would have come first.
	servetest.Contains(t, string(w.broker.Receive(made).Body), `"order-1"`)
	w.Await("type=cashback&status=completed", nil)
	testenv.Eventually(t, "an empty intake and outbox", func() bool {
		return w.db.Rows(t, "SELECT seq FROM onceward.intake UNION SELECT seq FROM onceward.outbox") == ""
	})
	w.db.Expect(t, "SELECT key || '+' || duplicates FROM onceward.jobs WHERE type = 'cashback'", "order-1+0")
	w.db.Expect(t, "SELECT id FROM purchases", "order-1")
	w.db.Expect(t, "SELECT cents FROM wallets", "3812")
}
