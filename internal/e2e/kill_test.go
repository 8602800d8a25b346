package e2e_test

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
)

func seeded(t *testing.T) *rand.Rand {
	t.Logf("seed %d", *seed)
	return rand.New(rand.NewPCG(*seed, 0))
}

// twice returns two copies of each of n operations. Some follow at once, and some much later.
func twice(random *rand.Rand, n int) (all []amqp.Publishing) {
	type placed struct{ at, op int }
	var order []placed
	for i := range n {
		order = append(order, placed{i, i}, placed{i + random.IntN(1<<random.IntN(13)), i})
	}
	slices.SortStableFunc(order, func(a, b placed) int { return cmp.Compare(a.at, b.at) })
	for _, p := range order {
		all = append(all, operation(p.op).message())
	}
	return all
}

// fleet is the processes of one service.
type fleet struct {
	site    *site
	config  string
	servers []*server
}

func (s *site) fleet(size int, config string) *fleet {
	f := &fleet{site: s, config: s.config(config)}
	for range size {
		f.servers = append(f.servers, s.launch(f.config)) // together, or the first could use up a backlog meanwhile
	}
	for _, srv := range f.servers {
		srv.awaitListening()
	}
	return f
}

// killAtRandom kills and replaces a process at random points on the way to total effects. It checks
// that enough of them died while there was work left.
func (f *fleet) killAtRandom(random *rand.Rand, kills, total int, await func(effects int) int) {
	t := f.site.t
	t.Helper()
	var midRun []int
	for i := range kills {
		stretch := total * 3 / 4 / kills
		await(1 + i*stretch + random.IntN(stretch))
		victim := random.IntN(len(f.servers))
		f.servers[victim].kill()
		if done := await(0); done < total {
			midRun = append(midRun, done)
		}
		f.servers[victim] = f.site.serve(f.config)
	}
	t.Logf("%d of %d kills fell mid-run, at these counts of effects: %v", len(midRun), kills, midRun)
	// On a busy machine the survivor gets far while the other restarts. The lab paces its work by the kills.
	if len(midRun) < 2 {
		t.Error("too few kills fell mid-run to show anything")
	}
}

func (f *fleet) terminate() {
	f.site.t.Helper()
	for _, srv := range f.servers {
		srv.terminate()
	}
}

func (s *site) awaitLedger(effects int) int { return s.await("ledger", effects) }

// drain stops a fleet once it has acknowledged everything in a queue. Copies that it holds as it
// stops go back to the queue, and another process takes them.
func (f *fleet) drain(queue string) {
	s := f.site
	s.t.Helper()
	testenv.Eventually(s.t, "the queue to drain", func() bool {
		if s.mq.inspect(queue).Messages > 0 {
			return false
		}
		s.awaitNone("{ns}due")
		f.terminate()
		if s.mq.awaitConsumers(queue, 0); s.mq.inspect(queue).Messages+s.count("{ns}due") == 0 {
			return true
		}
		f.servers = []*server{s.serve(f.config)}
		return false
	})
}

func TestOperationsPublishedTwiceApplyOnceThroughKills(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const operations = 20_000
		random, queue := seeded(t), s.mq.queue(quorum)
		s.mq.send(queue, twice(random, operations)...)
		f := s.fleet(2, consumeCredits(queue))
		began := time.Now()
		f.killAtRandom(random, 12, operations, s.awaitLedger)
		f.drain(queue)
		s.wantSettled(operations)
		redelivered := s.count("{ns}jobs WHERE payload IS NOT NULL")
		t.Logf("%d effects in %.1f s; %d adopted after redelivery; %s duplicates absorbed", s.count("ledger"),
			time.Since(began).Seconds(), redelivered, s.texts("SELECT sum(duplicates) FROM {ns}jobs")[0])
		if isPostgres(s.database) {
			t.Logf("in %d transactions", s.count("(SELECT DISTINCT xmin::text FROM ledger) commits"))
		}
		if redelivered == 0 {
			t.Error("no kill caught a message before its commit")
		}
		s.wantCount("{ns}jobs WHERE duplicates = 0", 0)
	})
}

// Each message has one copy, so one that is lost at any boundary stays lost.
func TestChainedServicesApplyOnceAtBothEnds(t *testing.T) {
	onBoth(t, func(t *testing.T, first *site) {
		const operations = 10_000
		other := testenv.Postgres
		if isPostgres(first.database) {
			other = sqliteFile
		}
		second := newSite(t, other(t), first.broker)
		random, in, between := seeded(t), first.mq.queue(classic), first.mq.queue(quorum)
		first.mq.send(in, messages(0, operations)...)

		// The second service starts with a backlog, or it would be idle at most of its kills.
		upstream := first.fleet(1, consumeCredits(in)+publishCredits(between))
		began := time.Now()
		upstream.killAtRandom(random, 6, operations, first.awaitLedger)
		downstream := second.fleet(1, consumeCredits(between))
		downstream.killAtRandom(random, 6, operations, func(effects int) int {
			if effects > 0 && random.IntN(2) == 0 {
				upstream.servers[0].kill()
				upstream.servers[0] = first.serve(upstream.config)
			}
			return second.awaitLedger(effects)
		})
		first.awaitLedger(operations)
		first.awaitNone("{ns}outbox")
		upstream.drain(in)
		downstream.drain(between)
		first.wantSettled(operations)
		second.wantSettled(operations)
		t.Logf("%d and %d effects in %.1f s; %s duplicates absorbed downstream", first.count("ledger"), second.count("ledger"),
			time.Since(began).Seconds(), second.texts("SELECT sum(duplicates) FROM {ns}jobs")[0])
	})
}

// receiver is a webhook's other end. It has one effect for each Idempotency-Key.
type receiver struct {
	mu      sync.Mutex
	effects map[string]string
	calls   int
}

func (r *receiver) ServeHTTP(_ http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return
	}
	r.mu.Lock()
	r.calls++
	r.effects[req.Header.Get("Idempotency-Key")] = string(body)
	r.mu.Unlock()
	time.Sleep(20 * time.Millisecond) // a slow answer, so that kills fall between an effect and its record
}

func (r *receiver) counts() (effects, calls int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.effects), r.calls
}

func TestWebhookReceiverSeesOneEffectPerJobThroughKills(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const jobs = 600
		r := &receiver{effects: map[string]string{}}
		hook := httptest.NewServer(r)
		t.Cleanup(hook.Close)
		queue := s.mq.queue(quorum)
		s.mq.send(queue, messages(0, jobs)...)
		f := s.fleet(1, fmt.Sprintf(`
			[handlers.notify]
			concurrency = 8
			consume = { queue = %q }
			webhook = { url = %q, secret = "whsec_b25jZXdhcmQgdGVzdCBzaWduaW5nIHNlY3JldA==" }`, queue, hook.URL))
		f.killAtRandom(seeded(t), 4, jobs, func(atLeast int) (effects int) {
			testenv.Eventually(t, "calls", func() bool { effects, _ = r.counts(); return effects >= atLeast })
			return effects
		})
		s.await("{ns}jobs WHERE status = 'completed' AND attempts = 1", jobs)
		f.terminate()
		hook.Close()

		effects, calls := r.counts()
		t.Logf("%d jobs, %d calls, %d effects", jobs, calls, effects)
		equal(t, "effects", effects, jobs)
		if calls == effects {
			t.Error("no kill made a call happen twice")
		}
		for i := range jobs {
			equal(t, "body under the job's id", r.effects[engine.JobID("", "notify", operation(i).ID).String()], operation(i).json())
		}
	})
}

func TestSIGTERMUnderLoadLosesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const backlog, stored = 4000, 1000
		queue, events := s.mq.queue(classic), s.mq.queue(classic)
		s.submit("credit", 0, stored)
		config, operations, midRun := s.config(consumeCredits(queue)+publishCredits(events)), stored, 0
		for range 3 {
			// Each process starts with a whole backlog, however late the last one was stopped.
			done := s.count("ledger")
			s.mq.send(queue, messages(operations, done+backlog)...)
			operations = done + backlog
			srv := s.serve(config)
			s.awaitLedger(done + 300)
			if srv.terminate(); s.count("ledger") < operations {
				midRun++
			}
			s.wantCount("{ns}due WHERE owner <> 0 OR crashes > 0", 0)
			s.wantCount("{ns}processes", 0)
		}
		if midRun == 0 {
			t.Error("no SIGTERM fell mid-run")
		}
		srv := s.serve(config)
		s.awaitLedger(operations)
		s.awaitNone("{ns}outbox")
		srv.terminate()
		s.wantSettled(operations)
		s.mq.wantEmpty(queue)
		equal(t, "distinct events", len(byMessageID(s.mq.takeAll(events))), operations)
	})
}
