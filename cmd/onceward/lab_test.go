//go:build linux || darwin

package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab/worker"
	"github.com/onceward/onceward/internal/servers"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

// labBinary is the real program, since the lab starts copies of itself.
type labBinary string

func TestLab(t *testing.T) {
	t.Parallel()
	bin := labBinary(filepath.Join(t.TempDir(), "onceward"))
	if output, err := exec.Command("go", "build", "-o", string(bin), ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for name, test := range map[string]func(*testing.T){
		"the quick set holds":               bin.quickSet,
		"a given SQLite file is left clean": bin.givenFile,
		"an interrupt leaves nothing":       bin.interrupt,
		"what cannot run is no pass":        bin.notRun,
		"bad input is refused":              bin.badInput,
		"serve has no crash points":         bin.serveIsInert,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// expect runs `onceward lab` and checks its exit code and output.
func (bin labBinary) expect(t *testing.T, code int, text string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), string(bin), append([]string{"lab"}, args...)...)
	// The lab's copies of serve must not follow the user's settings.
	cmd.Env = append(os.Environ(), "ONCEWARD_ROLES=api")
	output, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(output), text) {
		t.Fatalf("want exit code %d and %q, got %s:\n%s", code, text, cmd.ProcessState, output)
	}
	return string(output)
}

func labCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (bin labBinary) quickSet(t *testing.T) {
	out, broker := t.TempDir(), testenv.AMQP(t)
	testenv.Postgres(t) // so one is installed
	output := bin.expect(t, 0, "4 random kills", "run", "--quick", "--seed", "1", "--out", out, "--broker", broker)
	manifest, err := evidence.Verify(out)
	labCheck(t, err)
	if v := manifest.Verdicts; v[evidence.Held] < 50 || v[evidence.Caught] != 8 || len(v) != 2 {
		t.Errorf("verdicts: %v\n%s", v, output)
	}
	labHidesPasswords(t, out, output, broker)

	bin.expect(t, 0, "files match", "verify", out)
	bin.expect(t, 1, "is not empty", "run", "--out", out, "T01")
	labCheck(t, os.Remove(filepath.Join(out, "T04-sqlite-quorum.json")))
	bin.expect(t, 1, `"T04-sqlite-quorum.json" was removed`, "verify", out)
}

func labHidesPasswords(t *testing.T, out, output string, urls ...string) {
	files, _ := filepath.Glob(filepath.Join(out, "*"))
	for _, file := range files {
		content, err := os.ReadFile(file)
		labCheck(t, err)
		output += string(content)
	}
	for _, text := range urls {
		u, err := url.Parse(text)
		labCheck(t, err)
		if password, _ := u.User.Password(); password != "" && strings.Contains(output, password) {
			t.Errorf("the password of %s is in the evidence or the output", u.Redacted())
		}
	}
}

func (bin labBinary) givenFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mine.db")
	db, err := sql.Open("sqlite", path)
	labCheck(t, err)
	defer db.Close()
	_, err = db.Exec("CREATE TABLE effects (op text)")
	labCheck(t, err)
	bin.expect(t, 0, "Runs: 2 held\n", "run", "--out", t.TempDir(), "--database", path, "--broker", testenv.AMQP(t), "T04")
	servetest.Database(path).Expect(t, "SELECT group_concat(name) FROM sqlite_schema WHERE name <> 'sqlite_sequence'", "effects")
}

func (bin labBinary) interrupt(t *testing.T) {
	out, scratch, database, broker := t.TempDir(), t.TempDir(), testenv.Postgres(t), testenv.AMQP(t)
	cmd := exec.CommandContext(t.Context(), string(bin), "lab", "run", "--out", out, "--database", database, "--broker", broker, "--trials", "1000", "random-kills")
	var output strings.Builder
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "TMPDIR="+scratch), &output, &output
	labCheck(t, cmd.Start())
	db, err := sql.Open("pgx", database)
	labCheck(t, err)
	defer db.Close()
	const schemas = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'onceward%'"
	var name string
	testenv.Eventually(t, "the first effect", func() bool {
		return db.QueryRow(schemas).Scan(&name) == nil && db.QueryRow("SELECT FROM "+name+".effects LIMIT 1").Scan() == nil
	})
	queues := []string{name, "onceward." + name + ".credit"}
	if n := labCountQueues(t, broker, queues); n != 2 {
		t.Errorf("%d of %v exist during the run", n, queues)
	}

	labCheck(t, cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); err == nil || !strings.Contains(output.String(), "interrupted") {
		t.Errorf("%v:\n%s", err, &output)
	}
	files, _ := os.ReadDir(scratch)
	if n, err := labCountQueues(t, broker, queues), db.QueryRow(schemas).Scan(&name); n > 0 || len(files) > 0 || !errors.Is(err, sql.ErrNoRows) {
		t.Errorf("left behind: %d queues, the files %v, the schema (%v)", n, files, err)
	}
	var record evidence.Record
	content, err := os.ReadFile(filepath.Join(out, "random-kills-postgres-quorum.json"))
	labCheck(t, errors.Join(err, json.Unmarshal(content, &record)))
	if record.Verdict != evidence.Undecided || len(record.Processes) < 2 {
		t.Errorf("the record: %s", content)
	}
	for _, p := range record.Processes {
		if syscall.Kill(p.PID, 0) == nil {
			t.Errorf("%+v is still there", p)
		}
	}
	labHidesPasswords(t, out, output.String(), database, broker)
}

func labCountQueues(t *testing.T, broker string, names []string) (n int) {
	conn, err := amqp.Dial(broker)
	labCheck(t, err)
	defer conn.Close()
	for _, name := range names {
		channel, err := conn.Channel()
		labCheck(t, err)
		if _, err := channel.QueueDeclarePassive(name, true, false, false, false, nil); err == nil {
			n++
		}
	}
	return n
}

func (bin labBinary) notRun(t *testing.T) {
	given := []string{"--database", testenv.Postgres(t), "--broker", testenv.AMQP(t)}
	output := bin.expect(t, 1, "was named and could not run", append([]string{"run", "--out", t.TempDir(), "T01", "broker-restart", "postgres-crash"}, given...)...)
	servetest.Contains(t, output, "only a broker that it has started", "only a database that it has started", "2 held, 3 not run")
}

func (bin labBinary) badInput(t *testing.T) {
	bin.expect(t, 0, "T06", "list")
	bin.expect(t, 1, `unknown command "rnu"`, "rnu")
	bin.expect(t, 1, `"out" not set`, "run")
	bin.expect(t, 1, `no scenario "T07"`, "run", "--out", t.TempDir(), "T07")
	bin.expect(t, 1, "must not be negative", "run", "--out", t.TempDir(), "--trials", "-1")
	bin.expect(t, 1, "no sealed evidence", "verify", t.TempDir())
	for _, flag := range [][2]string{
		{"--database", "mysql://u:hunter2@127.0.0.1/db"}, {"--database", "postgres://u:hunter2@127.0.0.1:x/db"}, {"--broker", "amqp://u:hunter2@127.0.0.1:x/"},
	} {
		if output := bin.expect(t, 1, flag[0], "run", "--out", t.TempDir(), flag[0], flag[1]); strings.Contains(output, "hunter2") {
			t.Error(output)
		}
	}
}

// serveIsInert offers serve all that makes a worker exit, by every road into a process.
func (bin labBinary) serveIsInert(t *testing.T) {
	dir := t.TempDir()
	spec, err := json.Marshal(worker.Spec{Traps: []worker.Trap{{At: engine.BeforeCommit, Exit: true}}})
	labCheck(t, err)
	file := func(name, content string) *os.File {
		labCheck(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR, 0)
		labCheck(t, err)
		t.Cleanup(func() { f.Close() })
		return f
	}
	const config = "database = 'a.db'\nsetup = ['CREATE TABLE t (n int)']\n[[handlers.credit.sql]]\nrun = 'INSERT INTO t VALUES (1)'\n"
	address, err := servers.FreeAddress()
	labCheck(t, err)
	serve := func(config string) *exec.Cmd {
		return exec.CommandContext(t.Context(), string(bin), "serve", "--listen", address, "--config", file("onceward.toml", config).Name())
	}
	var env []string
	for _, name := range []string{"rig", "probe", "traps", "lab", "crash_at", "lab_worker"} {
		if output, err := serve(name + " = 'before-commit'\n" + config).CombinedOutput(); err == nil || !strings.Contains(string(output), name) {
			t.Errorf("the config key %s: %v: %s", name, err, output)
		}
		env = append(env, "ONCEWARD_"+strings.ToUpper(name)+"="+string(spec))
	}

	cmd, orders, reports := serve(config), file("orders", string(spec)), file("reports", "")
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = env, []*os.File{orders, reports}, t.Output()
	labCheck(t, cmd.Start())
	testenv.Eventually(t, "serve", func() bool {
		response, err := http.Get("http://" + address + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	answer := servetest.Client{T: t, URL: "http://" + address}.Do("POST", "/api/v1/jobs", `{"type":"credit","payload":{}}`, "Idempotency-Key: k", "Prefer: wait=30")
	labCheck(t, errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()))
	read, _ := orders.Seek(0, io.SeekCurrent)
	written, _ := reports.Seek(0, io.SeekEnd)
	if answer.Status != "completed" || read != 0 || written != 0 {
		t.Errorf("serve read %d bytes of orders, wrote %d of reports, and answered %s", read, written, answer.Body)
	}
}
