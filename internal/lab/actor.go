package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab/worker"
)

// An actor is a child process: a rigged worker, or plain `serve`, which reports nothing.
type actor struct {
	*child.Process
	s    *stage
	name string
	// doomed is set once the script means it to end.
	doomed bool

	orders *json.Encoder
	// silent is closed after the last report.
	silent  chan struct{}
	mu      sync.Mutex
	reports []worker.Report
}

// hold and exit make traps that spring for a job that is being completed.
func hold(at engine.Point) worker.Trap { return worker.Trap{At: at, Outcome: engine.Completed} }

func exit(at engine.Point) worker.Trap {
	return worker.Trap{At: at, Outcome: engine.Completed, Exit: true}
}

func (s *stage) spawn(name string, c child.Command) *actor {
	var err error
	c.Program = s.site.Program
	c.Dir, err = os.Getwd() // a URL may name a certificate by a relative path
	s.must(err)
	process, err := s.box.Start(c)
	s.must(err)
	a := &actor{Process: process, s: s, name: name}
	s.actors = append(s.actors, a)
	return a
}

// start runs a worker, and waits until it has subscribed or has ended at a trap.
func (s *stage) start(name string, traps ...worker.Trap) *actor {
	theirOrders, orders, err := os.Pipe()
	s.must(err)
	defer theirOrders.Close()
	reports, theirReports, err := os.Pipe()
	s.must(err)
	a := s.spawn("worker "+name, child.Command{Args: []string{"lab", "worker"}, Files: []*os.File{theirOrders, theirReports}})
	a.orders, a.silent = json.NewEncoder(orders), make(chan struct{})
	a.doomed = slices.ContainsFunc(traps, func(t worker.Trap) bool { return t.Exit })
	crowded := s.crowded
	go func() {
		defer close(a.silent)
		defer reports.Close()
		defer orders.Close()
		a.listen(json.NewDecoder(reports), crowded)
	}()
	spec := s.spec
	spec.Traps = traps
	s.must(errors.Join(theirReports.Close(), a.orders.Encode(spec)))
	a.reach(worker.Ready)
	return a
}

func (a *actor) listen(reports *json.Decoder, crowded bool) {
	for {
		var r worker.Report
		if reports.Decode(&r) != nil {
			return
		}
		if key, known := a.s.traffic.keys.Load(r.ID); known && r.Key == "" {
			r.Key, r.Text = key.(string), "its notification"
		}
		if e, shown := eventOf(r); shown && (!crowded || r.Point == worker.Held) {
			e.Actor = a.name
			a.s.Event(e)
		}
		a.mu.Lock()
		a.reports = append(a.reports, r)
		a.mu.Unlock()
	}
}

// seen returns the reports from one point so far.
func (a *actor) seen(at engine.Point) (found []worker.Report) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.reports {
		if r.Point == at {
			found = append(found, r)
		}
	}
	return found
}

// reach waits for the first report from a point.
func (a *actor) reach(at engine.Point) worker.Report { return a.reachAgain(at, 1) }

// reachAgain waits for the nth report from a point.
func (a *actor) reachAgain(at engine.Point, n int) worker.Report {
	a.s.await(fmt.Sprintf("%s reports %q", a.name, at), func() bool { return len(a.seen(at)) >= n })
	return a.seen(at)[n-1]
}

// complain waits for a line of the worker's log that holds text, which shows that a fault was felt.
func (a *actor) complain(text string) {
	var lines []worker.Report
	a.s.await(fmt.Sprintf("%s logs %q", a.name, text), func() bool {
		lines = slices.DeleteFunc(a.seen(worker.Logged), func(r worker.Report) bool { return !strings.Contains(r.Text, text) })
		return len(lines) > 0
	})
	a.s.Event(evidence.Event{At: lines[0].At, Actor: a.name, Kind: "log", Detail: lines[0].Text})
}

// suffer is complain, and then lets the fault last until the worker's quick retries are used up.
func (a *actor) suffer(text string) {
	a.complain(text)
	a.s.pause(2 * time.Second)
}

func (a *actor) order(o worker.Order) {
	before := len(a.seen(worker.Obeyed))
	a.s.must(a.orders.Encode(o))
	a.reachAgain(worker.Obeyed, before+1)
}

// catch holds a running worker when it next completes a job.
func (a *actor) catch(at engine.Point) {
	before := len(a.seen(worker.Held))
	a.order(worker.Order{Arm: new(hold(at))})
	a.reachAgain(worker.Held, before+1)
}

func (a *actor) release() { a.order(worker.Order{Release: true}) }

func (a *actor) event(kind evidence.Kind, detail string) {
	a.s.Event(evidence.Event{Actor: a.name, Kind: kind, Detail: detail})
}

func (a *actor) kill() {
	a.doomed = true
	a.event(evidence.Kill, fmt.Sprint("SIGKILL to pid ", a.PID()))
	a.s.must(a.Kill())
}

// exits waits for the worker to end at its trap.
func (a *actor) exits() {
	code := a.wait()
	a.event(evidence.Kill, fmt.Sprintf("pid %d exits with code %d", a.PID(), code))
	a.s.Equal("exit code of "+a.name, worker.ExitCode, code)
}

// stop lets the process drain.
func (a *actor) stop() {
	a.doomed = true
	a.s.must(a.Terminate())
	if a.wait() != 0 {
		a.s.fail("the end of "+a.name+" on SIGTERM", "exit status 0", a.Ending())
	}
	a.event("exit", "on SIGTERM, with code 0")
}

func (a *actor) wait() int {
	a.s.await(a.name+" ends", func() bool { return !a.Alive() })
	if a.silent != nil {
		<-a.silent
	}
	code, _ := a.Wait(context.Background()) // it has ended
	return code
}

func (s *stage) stopAll() {
	for _, a := range s.actors {
		if a.Alive() {
			a.stop()
		}
	}
}

// dismiss kills whatever still runs, and records every process.
func (s *stage) dismiss() (err error) {
	const maxLines = 20
	for _, a := range s.actors {
		if failure := a.Kill(); failure != nil {
			err = errors.Join(err, failure)
		} else if a.silent != nil {
			<-a.silent
		}
		var output strings.Builder
		lines := a.seen(worker.Logged)
		for _, line := range lines[:min(len(lines), maxLines)] {
			fmt.Fprintln(&output, line.Text)
		}
		s.Process(evidence.Process{Name: a.name, PID: a.PID(), Ending: a.Ending(), Output: output.String() + a.Output()})
	}
	return err
}
