package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/sqlite"
)

type Credit struct {
	Account int `json:"account"`
	Amount  int `json:"amount"`
}

// A first handler. However often the job is submitted, the account is credited once.
func Example() {
	ctx := context.Background()
	app, store, remove := openLedger()
	defer remove()

	credits := onceward.Handle(app, "credit", func(_ context.Context, job *onceward.Job[Credit]) error {
		job.QueueOne(`UPDATE accounts SET balance = balance + $1 WHERE id = $2`, job.Payload.Amount, job.Payload.Account)
		return nil
	})
	stop := start(app)
	defer stop()

	for range 2 {
		receipt, err := credits.Submit(ctx, "payment-42", Credit{Account: 7, Amount: 100})
		check(err)
		record, err := app.Wait(ctx, receipt.ID)
		check(err)
		fmt.Printf("new: %v, %s, balance: %d\n", receipt.New, record.Status, balance(store, 7))
	}
	// Output:
	// new: true, completed, balance: 100
	// new: false, completed, balance: 100
}

// Jobs that are submitted together share commits, and each gets its own answer.
func ExampleType_SubmitAll() {
	app, _, remove := openLedger()
	defer remove()
	credits := onceward.Declare[Credit](app, "credit")

	receipts, err := credits.SubmitAll(context.Background(),
		onceward.Item[Credit]{Key: "payment-1", Payload: Credit{Account: 7, Amount: 100}},
		onceward.Item[Credit]{Key: "payment-1", Payload: Credit{Account: 7, Amount: 100}},
		onceward.Item[Credit]{Key: "payment-1", Payload: Credit{Account: 7, Amount: 999}},
		onceward.Item[Credit]{Key: "payment-2", Payload: Credit{Account: 7, Amount: 100}},
	)
	if !errors.Is(err, onceward.ErrConflict) {
		check(err)
	}
	for _, receipt := range receipts {
		fmt.Printf("new: %v, conflict: %v\n", receipt.New, errors.Is(receipt.Err, onceward.ErrConflict))
	}
	// Output:
	// new: true, conflict: false
	// new: false, conflict: false
	// new: false, conflict: true
	// new: true, conflict: false
}

// A job that is submitted in your own transaction exists only if that commits.
func ExampleType_SubmitTx() {
	ctx := context.Background()
	app, store, remove := openLedger()
	defer remove()
	credits := onceward.Declare[Credit](app, "credit")

	tx, err := store.DB().BeginTx(ctx, nil)
	check(err)
	defer func() { _ = tx.Rollback() }()
	_, err = tx.ExecContext(ctx, `INSERT INTO accounts (id, balance) VALUES (8, 0)`)
	check(err)
	receipts, err := credits.SubmitTx(ctx, store.Join(tx), onceward.Item[Credit]{Key: "welcome-8", Payload: Credit{Account: 8, Amount: 5}})
	check(err)

	_, err = app.Get(ctx, receipts[0].ID)
	fmt.Println("found before the commit:", !errors.Is(err, onceward.ErrNotFound))
	check(tx.Commit())
	record, err := app.Get(ctx, receipts[0].ID)
	check(err)
	fmt.Println("after it:", record.Status)
	// Output:
	// found before the commit: false
	// after it: pending
}

// A handler that must read before it writes asks for the job's own transaction. That commits when the
// handler returns nil, and rolls back on an error.
func Example_liveTransaction() {
	ctx := context.Background()
	app, store, remove := openLedger()
	defer remove()

	changes := onceward.Handle(app, "change", func(ctx context.Context, job *onceward.Job[Credit]) error {
		tx, err := store.Tx(ctx)
		if err != nil {
			return err
		}
		var left int
		err = tx.QueryRowContext(ctx, `UPDATE accounts SET balance = balance + $1 WHERE id = $2 RETURNING balance`,
			job.Payload.Amount, job.Payload.Account).Scan(&left)
		if err != nil {
			return err
		}
		if left < 0 {
			return onceward.Permanent(errors.New("insufficient funds"))
		}
		job.SetResult(left)
		return nil
	})
	stop := start(app)
	defer stop()

	for i, amount := range []int{100, -150} {
		receipt, err := changes.Submit(ctx, fmt.Sprint("change-", i), Credit{Account: 7, Amount: amount})
		check(err)
		record, err := app.Wait(ctx, receipt.ID)
		check(err)
		fmt.Printf("%s, result: %q, error: %q\n", record.Status, string(record.Result), record.Error)
	}
	fmt.Println("balance:", balance(store, 7))
	// Output:
	// completed, result: "100", error: ""
	// failed, result: "", error: "insufficient funds"
	// balance: 100
}

// A follow-up job is stored in its parent's commit, so no receipt is sent for a credit that failed.
func ExampleType_Queue() {
	ctx := context.Background()
	app, _, remove := openLedger()
	defer remove()

	mails := onceward.Handle(app, "mail", func(_ context.Context, job *onceward.Job[string]) error {
		// Outside the database this can happen twice. A real mailer would get job.ID, to deduplicate on.
		fmt.Println(job.Payload)
		return nil
	})
	credits := onceward.Handle(app, "credit", func(_ context.Context, job *onceward.Job[Credit]) error {
		job.QueueOne(`UPDATE accounts SET balance = balance + $1 WHERE id = $2`, job.Payload.Amount, job.Payload.Account)
		mails.Queue(job, onceward.Item[string]{Key: job.Key, Payload: fmt.Sprintf("You have received %d.", job.Payload.Amount)})
		return nil
	})
	stop := start(app)
	defer stop()

	receipt, err := credits.Submit(ctx, "payment-42", Credit{Account: 7, Amount: 100})
	check(err)
	_, err = app.Wait(ctx, receipt.ID)
	check(err)
	_, err = app.Wait(ctx, mails.ID("", "payment-42"))
	check(err)
	// Output: You have received 100.
}

// Jobs that share an order key run one at a time, so the payment finds the deposit made.
func Example_orderKey() {
	ctx := context.Background()
	app, store, remove := openLedger()
	defer remove()

	changes := onceward.Handle(app, "change", func(_ context.Context, job *onceward.Job[Credit]) error {
		job.QueueOne(`UPDATE accounts SET balance = balance + $1 WHERE id = $2 AND balance + $1 >= 0`, job.Payload.Amount, job.Payload.Account)
		return nil
	}, onceward.MaxAttempts(1))
	stop := start(app)
	defer stop()

	receipts, err := changes.SubmitAll(ctx,
		onceward.Item[Credit]{Key: "deposit-1", OrderKey: "account-7", Payload: Credit{Account: 7, Amount: 100}},
		onceward.Item[Credit]{Key: "payment-1", OrderKey: "account-7", Payload: Credit{Account: 7, Amount: -70}},
	)
	check(err)
	record, err := app.Wait(ctx, receipts[1].ID)
	check(err)
	fmt.Println(record.Status, balance(store, 7))
	// Output: completed 30
}

// openLedger makes an App on a temporary SQLite file that has one account.
func openLedger() (app *onceward.App, store *sqlite.Store, remove func()) {
	dir, err := os.MkdirTemp("", "ledger")
	check(err)
	store, err = sqlite.Open(filepath.Join(dir, "ledger.db"))
	check(err)
	app, err = onceward.New(context.Background(), store, onceward.Config{
		Logger: slog.New(slog.DiscardHandler),
		Setup: []string{
			`CREATE TABLE IF NOT EXISTS accounts (id INTEGER PRIMARY KEY, balance INTEGER NOT NULL)`,
			`INSERT OR IGNORE INTO accounts VALUES (7, 0)`,
		},
	})
	check(err)
	return app, store, func() { check(errors.Join(store.Close(), os.RemoveAll(dir))) }
}

// start runs the App until stop, which waits for its running jobs.
func start(app *onceward.App) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		check(app.Run(ctx))
	}()
	return func() { cancel(); <-stopped }
}

func balance(store *sqlite.Store, account int) (amount int) {
	check(store.Reader().QueryRow(`SELECT balance FROM accounts WHERE id = $1`, account).Scan(&amount))
	return amount
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
