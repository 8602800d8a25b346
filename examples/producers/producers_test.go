package producers_test

import (
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service/servetest"
)

// example is the example's config, with queues of the test's own.
type example struct {
	*servetest.Broker
	db     servetest.Database
	queues map[string]string
}

func newExample(t *testing.T, db servetest.Database) example {
	b := servetest.Dial(t)
	return example{b, db, map[string]string{"billing": b.Queue(), "orders": b.Queue(), "readings": b.Queue()}}
}

func (e example) start(edit func(*config.Handler)) *servetest.Server {
	return e.Start(servetest.Options{File: "onceward.toml", Database: e.db, Edit: func(cfg *config.Config) {
		for i := range cfg.Handlers {
			source := &cfg.Handlers[i].Consume[0].Value
			source.Queue = e.queues[source.Queue]
			edit(&cfg.Handlers[i])
		}
	}}, "payment", "refund", "order", "reading")
}

func (e example) sendEvent(typ, source, time string, amount int) {
	e.Send("", e.queues["billing"], amqp.Publishing{ContentType: "application/cloudevents+json", Body: fmt.Appendf(nil,
		`{"specversion":"1.0","id":"1","source":%q,"type":"com.example.payment.%s","time":%q,"data":{"customer":"c1","amount":%d}}`,
		source, typ, time, amount)})
}

func (e example) sendOrder(sent string) {
	e.Send("", e.queues["orders"], amqp.Publishing{ContentType: "application/vnd.masstransit+json", Body: fmt.Appendf(nil,
		`{"messageId":"m1","messageType":["urn:message:Shop:OrderSubmitted"],"sentTime":%q,"host":{"processId":7},
		  "message":{"orderId":"o1","total":19.99,"lines":[{"sku":"a"}]}}`, sent)})
}

func repeated(j servetest.Job) bool { return j.Status == "completed" && j.Duplicates == 1 }

func TestEachProducersRepeatHasOneEffect(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		e := newExample(t, db)
		s := e.start(func(*config.Handler) {})
		for _, time := range []string{"2030-01-01T00:00:00Z", "2030-01-01T00:00:09Z"} {
			e.sendEvent("succeeded", "shop", time, 500)
			e.sendEvent("refunded", "desk", time, 120)
			e.sendOrder(time)
			e.Send("", e.queues["readings"], amqp.Publishing{
				Headers: amqp.Table{"device": "d1", "sequence": int64(41)}, Body: []byte{0x08, 0x96, 0x00, 0xff},
			})
		}
		e.sendEvent("disputed", "bank", "2030-01-02T00:00:00Z", 1)

		for _, typ := range []string{"payment", "refund", "order", "reading"} {
			s.Await("type="+typ, repeated)
		}
		servetest.Contains(t, s.Await("status=failed", nil).Error, "no handler matches")
		db.Expect(t, "SELECT op || '=' || amount FROM payments ORDER BY op", "desk:1=-120 shop:1=500")
		db.Expect(t, "SELECT id || total || lines FROM orders", `o119.99[{"sku":"a"}]`)
		db.Expect(t, "SELECT op FROM readings", "d1:41")
		db.Expect(t, "SELECT frame FROM readings", "\x08\x96\x00\xff")
	})
}

func TestEditingCompareNeverDoublesAnEffect(t *testing.T) {
	servetest.EachDatabase(t, func(t *testing.T, db servetest.Database) {
		e := newExample(t, db)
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
