package shop_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/onceward/onceward"
	shop "github.com/onceward/onceward/examples/testing"
	"github.com/onceward/onceward/oncewardtest"
	"github.com/onceward/onceward/oncewardtest/postgrestest"
	"github.com/onceward/onceward/oncewardtest/sqlitetest"
	"github.com/onceward/onceward/postgres"
)

// gateway keeps one charge for each key, as a real provider does.
type gateway struct {
	charges map[string]string
	err     error
}

func newGateway() *gateway { return &gateway{charges: map[string]string{}} }

func (g *gateway) Charge(_ context.Context, key string, _ int64) (string, error) {
	if g.err == nil && g.charges[key] == "" {
		g.charges[key] = fmt.Sprint("charge-", len(g.charges)+1)
	}
	return g.charges[key], g.err
}

var kettle = shop.Order{ID: "o-1", Item: "kettle", Cents: 2500}

func TestAnOrderTakesStock(t *testing.T) {
	store := sqlitetest.Open(t, shop.Schema)
	h := oncewardtest.New(t, store, shop.Shop{Gateway: newGateway()}.Register)

	run := h.Run("order", "o-1", kettle)

	if run.Err != nil {
		t.Fatal(run.Err)
	}
	if run.Statements[0].Args[0] != "kettle" || run.Events[0].RoutingKey != "order.accepted" || run.FollowUps[0].Type != "charge" {
		t.Error(run.Details())
	}
}

func TestAChargeOutlastsAnOutage(t *testing.T) {
	g := newGateway()
	h := oncewardtest.New(t, sqlitetest.Open(t, shop.Schema), shop.Shop{Gateway: g}.Register)
	id := h.Submit("charge", "o-1", kettle)

	g.err = errors.New("gateway is down")
	h.Advance(time.Hour)
	if job := h.Job(id); job.Status != onceward.Retrying {
		t.Fatalf("after an hour the job is %s", job.Status)
	}

	g.err = nil
	h.Drain()
	if job := h.Job(id); job.Status != onceward.Completed {
		t.Errorf("the job is %s: %s", job.Status, job.Error)
	}
}

func TestADeclinedCardIsNotTriedAgain(t *testing.T) {
	h := oncewardtest.New(t, sqlitetest.Open(t, shop.Schema), shop.Shop{Gateway: &gateway{err: shop.ErrDeclined}}.Register)
	h.Submit("charge", "o-1", kettle)

	if runs := h.Drain(); len(runs) != 1 || !errors.Is(runs[0].Err, shop.ErrDeclined) {
		t.Errorf("the runs are %v", runs)
	}
}

func TestAnOrderIsPaidOnce(t *testing.T) {
	store, g := sqlitetest.Open(t, shop.Schema), newGateway()
	h := oncewardtest.New(t, store, shop.Shop{Gateway: g}.Register)

	h.Deliver(onceward.Message{Queue: "orders", Body: []byte(`{"id": "o-1", "item": "kettle", "cents": 2500}`)})
	h.Drain()

	var units, payments int
	if err := store.DB().QueryRow(`SELECT units, (SELECT count(*) FROM payments) FROM stock`).Scan(&units, &payments); err != nil {
		t.Fatal(err)
	}
	if units != 9 || payments != 1 || len(g.charges) != 1 || len(h.Events()) != 1 {
		t.Errorf("%d units, %d payments, %d charges, %d events", units, payments, len(g.charges), len(h.Events()))
	}
}

func TestAnOrderSurvivesCrashes(t *testing.T) { oncewardtest.Crashes(t, TestAnOrderIsPaidOnce) }

func TestOnPostgreSQL(t *testing.T) {
	url := os.Getenv("ONCEWARD_TEST_POSTGRES")
	if url == "" {
		t.Skip("needs the URL of a PostgreSQL server in ONCEWARD_TEST_POSTGRES")
	}
	pool := postgrestest.Open(t, url, shop.Schema)
	h := oncewardtest.New(t, postgres.FromPool(pool), shop.Shop{Gateway: newGateway()}.Register)

	h.Submit("order", "o-1", kettle)
	h.Drain()

	var charge string
	if err := pool.QueryRow(t.Context(), `SELECT charge FROM payments WHERE order_id = 'o-1'`).Scan(&charge); err != nil || charge != "charge-1" {
		t.Errorf("the charge is %q: %v", charge, err)
	}
}
