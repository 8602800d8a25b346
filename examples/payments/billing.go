package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/sqlite"
)

const schema = `CREATE TABLE IF NOT EXISTS invoices (
	id TEXT PRIMARY KEY, customer TEXT NOT NULL, cents INTEGER NOT NULL CHECK (cents > 0), charge TEXT
) STRICT`

type invoice struct {
	ID       string `json:"invoice"`
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
}

type billing struct {
	api     string
	store   *sqlite.Store
	app     *onceward.App
	charges *onceward.Type[invoice]
}

func openBilling(ctx context.Context, path, api string) (_ *billing, err error) {
	b := &billing{api: api}
	if b.store, err = sqlite.Open(path); err != nil {
		return nil, err
	}
	if b.app, err = onceward.New(ctx, b.store, onceward.Config{Setup: []string{schema}}); err != nil {
		return nil, errors.Join(err, b.store.Close())
	}
	// The provider remembers a key for a day, so no retry may come later than that.
	b.charges = onceward.Handle(b.app, "charge", b.charge, onceward.RetryFor(23*time.Hour), onceward.Concurrency(8))
	return b, nil
}

// bill stores an invoice and its job, or neither. It is safe to repeat.
//
// The key is the invoice's own number. One that this database had counted out would be given to
// another invoice after a restore.
func (b *billing) bill(ctx context.Context, in invoice) error {
	tx, err := b.store.DB().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	_, err = tx.ExecContext(ctx, `INSERT INTO invoices (id, customer, cents) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, in.ID, in.Customer, in.Cents)
	if err != nil {
		return err
	}
	if _, err := b.charges.SubmitTx(ctx, b.store.Join(tx), onceward.Item[invoice]{Key: in.ID, Payload: in}); err != nil {
		return err
	}
	return tx.Commit()
}

// charge may run more than once: after a crash, and after a restore. Each run sends the same body
// under the same key, so the provider charges once.
func (b *billing) charge(ctx context.Context, job *onceward.Job[invoice]) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.api+"/charges", bytes.NewReader(job.Body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", job.ID.String())
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusPaymentRequired, http.StatusUnprocessableEntity:
		return onceward.Permanent(fmt.Errorf("the provider refused the charge: %s", response.Status))
	default:
		return fmt.Errorf("the provider answered %s", response.Status)
	}
	var charge struct{ ID string }
	if err := json.NewDecoder(response.Body).Decode(&charge); err != nil {
		return err
	}
	job.QueueOne(`UPDATE invoices SET charge = $1 WHERE id = $2 AND charge IS NULL`, charge.ID, job.Payload.ID)
	return nil
}
