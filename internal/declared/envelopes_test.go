package declared_test

import (
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service/servetest"
)

// envelopes is the config in testdata, with queues of the test's own.
type envelopes struct {
	*servetest.Broker
	db     servetest.Database
	queues map[string]string
}

func newEnvelopes(t *testing.T, db servetest.Database) envelopes {
	b := servetest.Dial(t)
	return envelopes{b, db, map[string]string{"orders": b.Queue(), "readings": b.Queue()}}
}

func (e envelopes) start(edit func(*config.Handler)) *servetest.Server {
	return e.Start(servetest.Options{File: "testdata/envelopes.toml", Database: e.db, Edit: func(cfg *config.Config) {
		for i := range cfg.Handlers {
			source := &cfg.Handlers[i].Consume[0].Value
			source.Queue = e.queues[source.Queue]
			edit(&cfg.Handlers[i])
		}
	}}, "order", "reading")
}

func (e envelopes) sendOrder(sent string) {
	e.Send("", e.queues["orders"], amqp.Publishing{ContentType: "application/vnd.masstransit+json", Body: fmt.Appendf(nil,
		`{"messageId":"m1","messageType":["urn:message:Shop:OrderSubmitted"],"sentTime":%q,"host":{"processId":7},
		  "message":{"orderId":"o1","total":19.99,"lines":[{"sku":"a"}]}}`, sent)})
}

func repeated(j servetest.Job) bool { return j.Status == "completed" && j.Duplicates == 1 }

func TestEachProducersRepeatHasOneEffect(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		e := newEnvelopes(t, db)
		s := e.start(func(*config.Handler) {})
		for _, time := range []string{"2030-01-01T00:00:00Z", "2030-01-01T00:00:09Z"} {
			e.sendOrder(time)
			e.Send("", e.queues["readings"], amqp.Publishing{
				Headers: amqp.Table{"device": "d1", "sequence": int64(41)}, Body: []byte{0x08, 0x96, 0x00, 0xff},
			})
		}

		for _, typ := range []string{"order", "reading"} {
			s.Await("type="+typ, repeated)
		}
		db.Expect(t, "SELECT id || total || lines FROM orders", `o119.99[{"sku":"a"}]`)
		db.Expect(t, "SELECT op FROM readings", "d1:41")
		db.Expect(t, "SELECT frame FROM readings", "\x08\x96\x00\xff")
	})
}

func TestEditingCompareNeverDoublesAnEffect(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		e := newEnvelopes(t, db)
		s := e.start(func(*config.Handler) {})
		e.sendOrder("first")
		original := s.Await("type=order&status=completed", nil)
		_ = s.Stop()

		s = e.start(func(h *config.Handler) { h.Compare = []string{"/message/orderId"} })
		e.sendOrder("second")
		kept := s.Await("status=failed", nil)
		servetest.Contains(t, kept.Error, "key conflict", original.ID)
		retry := func() servetest.Job {
			if a := s.Do(http.MethodPost, "/api/v1/jobs/"+kept.ID+"/retry", ""); a.Code != http.StatusOK {
				t.Fatalf("retry: %d %s", a.Code, a.Body)
			}
			return s.Do(http.MethodGet, "/api/v1/jobs/"+kept.ID, "", "Prefer: wait=60").Job
		}
		if j := retry(); j.Status != "failed" {
			t.Errorf("retried under the new compare: %+v", j)
		}
		db.Expect(t, "SELECT count(*) FROM orders", "1")
		_ = s.Stop()

		s = e.start(func(*config.Handler) {})
		if j := retry(); j.Status != "completed" {
			t.Errorf("retried under the old compare: %+v", j)
		}
		db.Expect(t, "SELECT count(*) FROM orders", "1")
	})
}
