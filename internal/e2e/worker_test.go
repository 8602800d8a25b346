package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/rabbitmq"
)

const workerVariable = "ONCEWARD_E2E_WORKER"

// worker describes this test binary, run again as a process that handles credits in Go.
type worker struct {
	Database, Broker string
	Queue            string
	Beat             time.Duration
	// Poison is the key of a job whose handler kills the process.
	Poison string
	// Hang makes every handler say that it has begun, and never return.
	Hang bool
}

const handlerBegan = "the handler has begun"

func (s *site) startWorker(w worker) *process {
	s.t.Helper()
	w.Database, w.Broker = s.database, s.broker
	spec, err := json.Marshal(w)
	must(s.t, err)
	self, err := os.Executable()
	must(s.t, err)
	return start(s.t, child.Command{Program: self, Env: []string{workerVariable + "=" + string(spec)}})
}

// workerMain runs until the process is killed.
func workerMain(spec string) error {
	var w worker
	if err := json.Unmarshal([]byte(spec), &w); err != nil {
		return err
	}
	store, _, err := openStore(w.Database, "onceward")
	if err != nil {
		return err
	}
	var cfg onceward.Config
	if w.Broker != "" {
		if cfg.Broker, err = rabbitmq.New(rabbitmq.Config{URLs: []string{w.Broker}}); err != nil {
			return err
		}
	}
	ctx := engine.WithRig(context.Background(), engine.Rig{Beat: w.Beat})
	app, err := onceward.New(ctx, store, cfg)
	if err != nil {
		return err
	}
	if credits := onceward.Handle(app, "credit", w.handle); w.Queue != "" {
		credits.Consume(onceward.Source{Queue: w.Queue})
	}
	return app.Run(ctx)
}

func (w worker) handle(ctx context.Context, job *onceward.Job[credit]) error {
	switch {
	case job.Key == w.Poison:
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		select {}
	case w.Hang:
		fmt.Println(handlerBegan)
		select {}
	}
	return applyCredit(ctx, job)
}
