package conformance_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
)

var (
	modelSeed  = flag.Uint64("model.seed", 1, "the seed of the order model's choices")
	modelSteps = flag.Int("model.steps", 80, "how many steps the order model takes")
)

// modelVariable makes the test binary one of the model's workers.
const modelVariable = "ONCEWARD_TEST_MODEL_WORKER"

var modelTypes = []string{"credit", "debit"}

// modelSetup is what a worker process is told.
type modelSetup struct {
	Backend                         backend
	Address, Namespace, AMQP, Diary string
}

// A job's payload says how each attempt ends, a letter for each: f fails, s sticks until it is
// hurried, and p fails for good. After those it succeeds, with l in a live transaction.
var modelScripts = []string{"", "", "", "", "l", "f", "ffl", "s", "p", "fp", "sp", "pp"}

// TestOrderAgainstAModel takes seeded steps against worker processes that it kills. All of them
// append to one diary, whose order is that of real time.
func TestOrderAgainstAModel(t *testing.T) {
	if setup := os.Getenv(modelVariable); setup != "" {
		runModelWorker(t, setup)
		return
	}
	eachTransport(t, func(w *world, s settings) {
		w.triplePatience()
		m := newOrderModel(w, s)
		for step := range *modelSteps {
			if step%30 == 15 {
				m.crash()
			}
			m.step()
			time.Sleep(time.Duration(m.random.IntN(20)) * time.Millisecond) // lets the workers get somewhere
		}
		m.drain()
		m.checkDiary()
		m.checkEffects()
		w.wantExactStats(m.p)
	})
}

// triplePatience allows for starting several processes, one after another, on a busy machine.
func (w *world) triplePatience() {
	ctx, cancel := context.WithTimeout(w.Context(), 3*patience)
	w.Cleanup(cancel)
	w.ctx = ctx
}

func openDiary(w *world, path string) (write func(words ...any)) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	w.must(err)
	w.Cleanup(func() { w.must(file.Close()) })
	return func(words ...any) {
		if _, err := fmt.Fprintln(file, words...); err != nil {
			panic(err)
		}
	}
}

func runModelWorker(t *testing.T, encoded string) {
	var setup modelSetup
	if err := json.Unmarshal([]byte(encoded), &setup); err != nil {
		t.Fatal(err)
	}
	w := worldAt(t, setup.Backend, setup.Address, setup.Namespace)
	w.triplePatience()
	var s settings
	if setup.AMQP != "" {
		s = w.withRabbit(setup.AMQP)
	}
	s.Beat = ample / 10 // the takeover of a worker that only stalls would let runs overlap
	p, write := w.open(s), openDiary(w, setup.Diary)
	for _, typ := range modelTypes {
		onceward.Handle(p.App, typ, func(ctx context.Context, j *onceward.Job[string]) (err error) {
			write("start", j.Key, os.Getpid())
			defer write("end", j.Key, os.Getpid())
			time.Sleep(5 * time.Millisecond) // long enough to overlap, and to be killed
			j.Queue("INSERT INTO applied (key) VALUES ($1)", j.Key)
			switch (j.Payload + ".")[min(j.Attempt-1, len(j.Payload))] {
			case 'f':
				err = errDeclined
			case 's':
				err = onceward.RetryAfter(fmt.Errorf("%s is stuck", j.Key), time.Hour)
			case 'p':
				err = onceward.Permanent(errDeclined)
			case 'l':
				_, err = p.live(ctx)
			}
			return err
		}, onceward.Backoff(time.Millisecond))
	}
	p.start()
	write("up", "-", os.Getpid())
	<-w.ctx.Done()
}

type orderModel struct {
	*world
	p      *process
	random *rand.Rand
	setup  modelSetup
	write  func(words ...any)
	kills  []func()
	types  map[string]*onceward.Type[string]
	paused map[string]bool

	keys      []string
	ids       map[string]onceward.ID
	cancelled map[string]bool
	// turns are the places taken in each line, in order. A job takes another each time it rejoins.
	turns map[string][]string
}

func newOrderModel(w *world, s settings) *orderModel {
	m := &orderModel{
		world: w, p: w.open(), random: rand.New(rand.NewPCG(*modelSeed, 0)),
		setup: modelSetup{Backend: w.backend, Address: w.address, Namespace: w.namespace, Diary: filepath.Join(w.TempDir(), "diary")},
		types: map[string]*onceward.Type[string]{}, paused: map[string]bool{},
		ids: map[string]onceward.ID{}, cancelled: map[string]bool{}, turns: map[string][]string{},
	}
	if s.Broker != nil {
		m.setup.AMQP = testenv.AMQP(w)
	}
	w.exec("CREATE TABLE applied (seq " + w.pick("integer", "serial") + " PRIMARY KEY, key text)")
	m.write = openDiary(w, m.setup.Diary)
	for _, typ := range modelTypes {
		m.types[typ] = onceward.Declare[string](m.p.App, typ)
	}
	m.kills = []func(){m.spawn(), m.spawn()}
	return m
}

func (m *orderModel) diary() string {
	text, err := os.ReadFile(m.setup.Diary)
	m.must(err)
	return string(text)
}

func (m *orderModel) spawn() (kill func()) {
	setup, err := json.Marshal(m.setup)
	m.must(err)
	output := &journal{}
	cmd := exec.CommandContext(m.ctx, os.Args[0], "-test.run=^TestOrderAgainstAModel$")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), modelVariable+"="+string(setup)), output, output
	m.must(cmd.Start())
	kill = sync.OnceFunc(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		m.write("dead", "-", cmd.Process.Pid)
		if text := output.String(); strings.Contains(text, "DATA RACE") || cmd.ProcessState.Exited() {
			m.Errorf("a worker said:\n%s", text)
		}
	})
	m.Cleanup(kill)
	m.eventually("a worker", func() bool { return strings.Contains(m.diary(), fmt.Sprintln("up -", cmd.Process.Pid)) })
	return kill
}

// crash kills a worker just after giving every line something to do.
func (m *orderModel) crash() {
	for range 6 {
		m.submit()
	}
	i := m.random.IntN(len(m.kills))
	m.kills[i]()
	m.kills[i] = m.spawn()
}

func (m *orderModel) step() {
	switch choice := m.random.IntN(20); {
	case choice < 6 || m.keys == nil:
		m.submit()
	case choice < 9:
		m.cancel(m.recentKey())
	case choice < 18:
		m.retry(m.recentKey())
		m.hurry(m.anyLine())
	default:
		typ := modelTypes[m.random.IntN(2)]
		m.setPaused(typ, !m.paused[typ] && choice == 18)
	}
}

func (m *orderModel) anyLine() string { return strconv.Itoa(m.random.IntN(8)) }

func (m *orderModel) recentKey() string {
	return m.keys[len(m.keys)-1-m.random.IntN(min(len(m.keys), 40))]
}

func (m *orderModel) join(key string) { m.turns[lineOf(key)] = append(m.turns[lineOf(key)], key) }

func (m *orderModel) submit() {
	typ := modelTypes[m.random.IntN(2)]
	var batch []onceward.Item[string]
	for range 1 + m.random.IntN(3) {
		line := m.anyLine()
		key := fmt.Sprint(line, "-", len(m.keys))
		m.keys, m.ids[key] = append(m.keys, key), m.types[typ].ID("", key)
		if m.join(key); m.paused[typ] {
			m.write("held", key, typ)
		}
		batch = append(batch, onceward.Item[string]{
			Key: key, OrderKey: line, Priority: m.random.IntN(3) - 1, Payload: modelScripts[m.random.IntN(len(modelScripts))],
		})
	}
	_, err := m.types[typ].SubmitAll(m.ctx, batch...)
	m.must(err)
}

func (m *orderModel) cancel(key string) {
	if _, err := m.p.Cancel(m.ctx, m.ids[key]); err == nil {
		m.cancelled[key] = true
	} else {
		m.wantError(err, onceward.ErrState)
	}
}

// retry acts only on a job that has ended, which nobody else can change.
func (m *orderModel) retry(key string) {
	if status := m.p.get(m.ids[key]).Status; status == onceward.Failed || status == onceward.Cancelled {
		_, err := m.p.Retry(m.ctx, m.ids[key])
		m.must(err)
		m.join(key)
		delete(m.cancelled, key)
	}
}

// hurry retries a line's holder if it is stuck, and it keeps its turn.
func (m *orderModel) hurry(line string) {
	holder, err := m.p.Holder(m.ctx, "", line)
	if err != nil {
		m.wantError(err, onceward.ErrNotFound)
	} else if time.Until(holder.RunAt) > time.Minute {
		_, err = m.p.Retry(m.ctx, holder.ID)
		m.must(err)
	}
}

func (m *orderModel) setPaused(typ string, paused bool) {
	if m.paused[typ] = paused; paused {
		m.must(m.p.Pause(m.ctx, typ))
	} else {
		m.write("resume", "-", typ)
		m.must(m.p.Resume(m.ctx, typ))
	}
}

func (m *orderModel) drain() {
	for _, typ := range modelTypes {
		m.setPaused(typ, false)
	}
	m.eventually("every job to end", func() bool {
		for line := range m.turns {
			m.hurry(line)
		}
		return m.count("due") == 0
	})
	m.awaitNoneDue()
}

// checkDiary finds runs that overlap, that go back to an earlier turn, or that start during a pause.
func (m *orderModel) checkDiary() {
	running, held, turns := map[string]string{}, map[string]string{}, maps.Clone(m.turns)
	for entry := range strings.Lines(m.diary()) {
		words := strings.Fields(entry)
		key, line, who := words[1], lineOf(words[1]), words[2]
		same := func(_, other string) bool { return other == who }
		switch words[0] {
		case "start":
			turn := slices.Index(turns[line], key)
			if turn < 0 || running[line] != "" || held[key] != "" {
				m.Fatalf("%s started with the turns %v to come, process %q running its line and type %q paused", key, turns[line], running[line], held[key])
			}
			running[line], turns[line] = who, turns[line][turn:]
		case "end":
			delete(running, line)
		case "dead":
			maps.DeleteFunc(running, same)
		case "held":
			held[key] = who
		case "resume":
			maps.DeleteFunc(held, same)
		}
	}
}

// checkEffects wants each job ended as the model says, and applied once, at its last turn, if it completed.
func (m *orderModel) checkEffects() {
	ended := map[onceward.Status]int{}
	for line, turns := range m.turns {
		var want []string
		for i, key := range turns {
			if slices.Contains(turns[i+1:], key) {
				continue
			}
			r, status := m.p.get(m.ids[key]), onceward.Completed
			switch script := strings.Trim(string(r.Payload), `"`) + "."; {
			case m.cancelled[key]:
				status = onceward.Cancelled
			case r.Attempts > 0 && r.Attempts < len(script) && script[r.Attempts-1] == 'p':
				status = onceward.Failed
			default:
				want = append(want, key)
				m.equal(key+"'s attempts", r.Attempts, len(strings.TrimRight(script, "l."))+1)
			}
			m.equal(key+"'s status", r.Status, status)
			ended[status]++
		}
		m.equal("line "+line, m.texts("SELECT key FROM applied WHERE key LIKE $1 ORDER BY seq", line+"-%"), want)
	}
	m.Logf("seed %d: %d runs, jobs ended as %v", *modelSeed, strings.Count(m.diary(), "start"), ended)
}
