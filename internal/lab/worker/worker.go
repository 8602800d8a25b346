package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/rabbitmq"
)

type worker struct {
	Spec
	db *Connection

	mu      sync.Mutex
	reports *json.Encoder
	// holds has a channel for each point at which a trap has sprung. A release closes it.
	holds map[engine.Point]chan struct{}
}

// Main runs a worker until ctx ends.
func Main(ctx context.Context) error {
	orders := json.NewDecoder(os.NewFile(3, "orders"))
	w := &worker{reports: json.NewEncoder(os.NewFile(4, "reports")), holds: map[engine.Point]chan struct{}{}}
	if err := orders.Decode(&w.Spec); err != nil {
		return fmt.Errorf("a worker is started by `onceward lab run`, which tells it what to do: %w", err)
	}
	go w.obey(orders)
	return w.run(ctx)
}

func (w *worker) run(ctx context.Context) (err error) {
	rig, handle := engine.Rig{Probe: w.probe, Beat: Beat}, w.handle
	var tune []func(*pgxpool.Config)
	if w.Live {
		l := &live{worker: w}
		rig, handle, tune = engine.Rig{}, l.handle, append(tune, l.tune)
	}
	if w.db, err = w.Database.Open(ctx, tune...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.db.Close()) }()
	config := onceward.Config{Logger: slog.New(slog.NewTextHandler(logWriter{w}, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	if w.Brokers != nil {
		broker, err := rabbitmq.New(rabbitmq.Config{URLs: w.Brokers, Logger: config.Logger})
		if err != nil {
			return err
		}
		defer broker.Close()
		config.Broker = &tap{Broker: broker, worker: w}
	}
	app, err := onceward.New(engine.WithRig(ctx, rig), w.db.Store, config)
	if err != nil {
		return err
	}
	// A retry comes only when the lab asks for it.
	credit := onceward.Handle(app, JobType, handle, onceward.Backoff(time.Hour))
	if w.Brokers != nil && (w.Roles == nil || slices.Contains(w.Roles, onceward.Work)) {
		credit.Consume(onceward.Source{Queue: w.Queue})
	} else {
		w.report(Report{Point: Ready})
	}
	return app.Run(ctx, w.Roles...)
}

func (w *worker) handle(ctx context.Context, job *onceward.Job[Credit]) error {
	w.report(Report{Point: Ran, Key: job.Key, Text: fmt.Sprint("attempt ", job.Attempt)})
	job.Queue(w.insertEffect(), job.Payload.Op, job.Payload.Amount)
	job.SetResult(os.Getpid())
	switch {
	case job.Payload.FailOnce && job.Attempt == 1:
		return errors.New("the handler fails on purpose")
	case w.Receiver != "":
		return call(ctx, w.Receiver, job.ID)
	}
	return nil
}

func (w *worker) insertEffect() string {
	return "INSERT INTO " + w.Database.Table("effects") + " (op, amount) VALUES ($1, $2)"
}

func call(ctx context.Context, receiver string, id onceward.ID) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, receiver, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Idempotency-Key", id.String())
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// probe reports a point before it stops there, but BeforeFence after: that report is the time at
// which the lock is asked for.
func (w *worker) probe(at engine.Point, jobs []engine.Sighting) {
	if at == engine.BeforeFence {
		w.spring(at, jobs)
	}
	for _, job := range jobs {
		w.report(Report{Point: at, Sighting: job})
	}
	if at != engine.BeforeFence {
		w.spring(at, jobs)
	}
}

func (t Trap) catches(job engine.Sighting) bool {
	return t.Outcome == "" || job.Status == t.Outcome && (job.Won || t.At == engine.BeforeFence)
}

func (w *worker) spring(at engine.Point, jobs []engine.Sighting) {
	w.mu.Lock()
	i := slices.IndexFunc(w.Traps, func(t Trap) bool { return t.At == at && slices.ContainsFunc(jobs, t.catches) })
	if i >= 0 {
		if w.Traps[i].Exit {
			os.Exit(ExitCode)
		}
		w.Traps, w.holds[at] = slices.Delete(w.Traps, i, i+1), make(chan struct{})
	}
	hold := w.holds[at]
	w.mu.Unlock()
	if i >= 0 {
		w.report(Report{Point: Held, Text: string(at)})
	}
	if hold != nil {
		<-hold
	}
}

func (w *worker) obey(orders *json.Decoder) {
	for {
		var order Order
		err := orders.Decode(&order)
		if err == nil {
			err = w.carryOut(order)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "the lab's orders:", err)
			os.Exit(1)
		}
		w.report(Report{Point: Obeyed})
	}
}

func (w *worker) carryOut(order Order) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case order.Arm != nil:
		w.Traps = append(w.Traps, *order.Arm)
	case order.Release:
		for _, hold := range w.holds {
			close(hold)
		}
		clear(w.holds)
	case order.LimitFiles != nil:
		return limitFiles(*order.LimitFiles)
	}
	return nil
}

func (w *worker) report(r Report) {
	r.At = time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.reports.Encode(r) // a lab that has gone is noticed by obey
}

// logWriter sends the log down the pipe, which a limit on files does not reach.
type logWriter struct{ w *worker }

func (l logWriter) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(string(line), " msg=")
	l.w.report(Report{Point: Logged, Text: strings.TrimSpace(text)})
	return len(line), nil
}
