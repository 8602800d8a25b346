package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward"
)

const (
	accounts = 10

	insertEntry = `INSERT INTO ledger (op, account, amount) VALUES ($1, $2, $3)`
	addAmount   = `UPDATE accounts SET balance = balance + $1 WHERE id = $2`
)

// credit is the operation that the tests apply.
type credit struct {
	ID      string `json:"id"`
	Account int    `json:"account"`
	Amount  int    `json:"amount"`
}

// operation i has an amount of its own, so that a lost one and a doubled one cannot cancel out.
func operation(i int) credit {
	return credit{ID: fmt.Sprint("op-", i), Account: i % accounts, Amount: i + 1}
}

func (c credit) json() string {
	body, _ := json.Marshal(c)
	return string(body)
}

func (c credit) message() amqp.Publishing { return message(c.ID, c.json()) }

// messages are operations from up to, but not including, to.
func messages(from, to int) (all []amqp.Publishing) {
	for i := from; i < to; i++ {
		all = append(all, operation(i).message())
	}
	return all
}

func items(from, to int) (all []onceward.Item[credit]) {
	for i := from; i < to; i++ {
		all = append(all, onceward.Item[credit]{Key: operation(i).ID, Payload: operation(i)})
	}
	return all
}

func applyCredit(_ context.Context, job *onceward.Job[credit]) error {
	job.Queue(insertEntry, job.Key, job.Payload.Account, job.Payload.Amount)
	job.QueueOne(addAmount, job.Payload.Amount, job.Payload.Account)
	return nil
}

func (s *site) createLedger() {
	s.t.Helper()
	s.exec(`CREATE TABLE ledger (op text, account bigint, amount bigint)`)
	s.exec(`CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL)`)
	s.exec(fmt.Sprintf(`WITH RECURSIVE a (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM a WHERE id + 1 < %d)
		INSERT INTO accounts SELECT id, 0 FROM a`, accounts))
}

// submit stores operations as jobs of a type, from an App that does not run.
func (s *site) submit(jobType string, from, to int) {
	s.t.Helper()
	_, err := onceward.Declare[credit](s.app(), jobType, onceward.UnrelatedTo("credit")).SubmitAll(s.t.Context(), items(from, to)...)
	must(s.t, err)
}

// wantLedger checks that the first n operations were applied once each, and nothing else was.
func (s *site) wantLedger(n int) {
	s.t.Helper()
	s.wantCount("ledger", n)
	s.wantCount("(SELECT DISTINCT op FROM ledger) ops", n)
	var balances [accounts]int
	for i := range n {
		balances[operation(i).Account] += operation(i).Amount
	}
	var want []string
	for account, balance := range balances {
		want = append(want, fmt.Sprint(account, "=", balance))
	}
	s.wantTexts(`SELECT id || '=' || balance FROM accounts`, want...)
}

// wantSettled is wantLedger for a run in which no attempt should have been spent.
func (s *site) wantSettled(n int) {
	s.t.Helper()
	s.wantLedger(n)
	s.wantCount("{ns}jobs", n)
	s.wantCount("{ns}jobs WHERE status = 'completed' AND attempts = 1", n)
	s.wantCount("{ns}due", 0)
	s.wantTexts("SELECT DISTINCT error FROM {ns}failures")
}
