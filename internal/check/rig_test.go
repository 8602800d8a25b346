//go:build linux || darwin

package check

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/testenv"
)

var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "onceward-check-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var buildSample = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-o", buildDir, "./testdata/consumer").CombinedOutput()
})

// A rig is a short check on a queue and a SQLite file of its own.
type rig struct {
	*testing.T
	Config
	channel *amqp.Channel
}

// newRig keeps only the given trials, or all if none is given.
func newRig(t *testing.T, mode string, only ...string) *rig {
	r := &rig{T: t, Config: Defaults()}
	r.Broker, r.Queue, r.Out = testenv.AMQP(t), testenv.Name(t), t.TempDir()
	if output, err := buildSample(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	r.Message.Body = []byte(`{"account": 7, "amount": 100}`)
	r.Database, r.Count = filepath.Join(t.TempDir(), "ledger.db"), "SELECT count(*) FROM ledger WHERE op = @key"
	r.Command = []string{"env", "DATABASE_URL=" + r.Database, "WORK=0s", filepath.Join(buildDir, "consumer"), mode, r.Queue}
	r.Kills, r.Rounds, r.Settle = 3, 3, 300*time.Millisecond
	if only != nil {
		r.Skip = slices.DeleteFunc(Skippable(), func(name string) bool { return slices.Contains(only, name) })
	}
	conn, err := amqp.Dial(r.Broker)
	r.ok(err)
	r.channel, err = conn.Channel()
	r.ok(err)
	t.Cleanup(func() {
		_, _ = r.channel.QueueDelete(r.Queue, false, false, false)
		_ = conn.Close()
	})
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// slow makes each of the sample's statements take that long.
func (r *rig) slow(work string) { r.Command[2] = "WORK=" + work }

// script runs a shell script in the consumer's place, with the consumer's command in "$@".
func (r *rig) script(text string) { r.Command = append([]string{"sh", "-c", text, "sh"}, r.Command...) }

func (r *rig) usePostgres() {
	r.Database, r.DatabaseEnv = testenv.Postgres(r.T), "DATABASE_URL"
	r.Command[1] = "UNUSED="
}

func (r *rig) declare() {
	_, err := r.channel.QueueDeclare(r.Queue, true, false, false, false, nil)
	r.ok(err)
}

func (r *rig) state() amqp.Queue {
	state, err := r.channel.QueueDeclarePassive(r.Queue, true, false, false, false, nil)
	r.ok(err)
	return state
}

func (r *rig) expect(want Verdict) *Result {
	r.Helper()
	res, err := Run(r.Context(), r.Config, io.Discard)
	r.ok(err)
	r.inspect(res, want)
	return res
}

// inspect checks what must hold after any verdict.
func (r *rig) inspect(res *Result, want Verdict) {
	r.Helper()
	if res.Verdict != want {
		r.Fatalf("want %v\n%s", want, table(res))
	}
	_, err := evidence.Verify(r.Out)
	r.ok(err)
	for _, record := range res.Records {
		for _, p := range record.Processes {
			if syscall.Kill(p.PID, 0) == nil {
				r.Errorf("%s still runs", p.Name)
			}
		}
	}
}

func (r *rig) convicts(cause Cause) {
	r.Helper()
	if res := r.expect(Faulty); !slices.Equal(res.Causes(), []Cause{cause}) {
		r.Fatalf("want only: %v\n%s", cause, table(res))
	}
}

func (r *rig) cannotJudge(reason string) {
	r.Helper()
	if text := table(r.expect(Undecided)); !strings.Contains(text, reason) {
		r.Fatalf("want %q in:\n%s", reason, text)
	}
}

func table(res *Result) string {
	var text strings.Builder
	evidence.PrintTable(&text, res.Summary, res.Records)
	return text.String()
}

// together runs subtests all at once. They mostly wait, and t.Parallel allows only one for each CPU.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	t.Parallel()
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}
