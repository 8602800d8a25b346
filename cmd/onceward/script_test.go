//go:build unix

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"onceward": main}) }

// TestCommands runs the real program through the scripts in testdata.
func TestCommands(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		runScripts(t, []string{"both", "sqlite"}, func(testing.TB) string { return "jobs.db" })
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		runScripts(t, []string{"both", "postgres"}, testenv.Postgres)
	})
}

func runScripts(t *testing.T, dirs []string, database func(testing.TB) string) {
	storyJobs := 40000
	if build, _ := debug.ReadBuildInfo(); testing.Short() || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		storyJobs = 600
	}
	for _, dir := range dirs {
		testscript.Run(t, testscript.Params{
			Dir: "testdata/" + dir,
			Setup: func(env *testscript.Env) error {
				env.Values["test"], env.Values["broker"] = env.T(), new(servetest.Broker)
				t := env.T().(testing.TB)
				db := servetest.Database(database(t))
				if env.Setenv("ONCEWARD_DATABASE", string(db)); db.Postgres() {
					env.Setenv("PATH", db.Programs(t)+":"+env.Getenv("PATH"))
				}
				env.Setenv("ONCEWARD_LISTEN", "127.0.0.1:0")
				env.Setenv("GORACE", "atexit_sleep_ms=0")
				env.Setenv("JOBS", strconv.Itoa(storyJobs))
				return nil
			},
			Cmds: map[string]func(*testscript.TestScript, bool, []string){
				"exits": scriptExits, "await": scriptAwait, "capture": scriptCapture, "rows": scriptRows, "credits": scriptCredits,
				"database": scriptDatabase, "queue": scriptQueue, "tidy": scriptTidy, "send": scriptSend, "post": scriptPost,
			},
		})
	}
}

func testOf(ts *testscript.TestScript) testing.TB { return ts.Value("test").(testing.TB) }

func brokerOf(ts *testscript.TestScript) *servetest.Broker {
	return ts.Value("broker").(*servetest.Broker)
}

func databaseOf(ts *testscript.TestScript) servetest.Database {
	db := servetest.Database(ts.Getenv("ONCEWARD_DATABASE"))
	if db.Postgres() {
		return db
	}
	return servetest.Database(ts.MkAbs(string(db)))
}

// exits CODE ARGS... runs onceward and checks its exit code.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	err, code := ts.Exec("onceward", args[1:]...), 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d", code)
	}
}

// await PATTERN ARGS... runs onceward until its output matches.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern, deadline := regexp.MustCompile("(?m)"+args[0]), time.Now().Add(3*time.Minute)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		if ts.Exec("onceward", args[1:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("timed out")
		}
		time.Sleep(pause)
	}
}

// capture VARIABLE PATTERN keeps what the pattern's group matches in the last output.
func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match")
	}
	ts.Setenv(args[0], match[1])
}

// rows QUERY [WANT] checks the values of a query of one column.
func scriptRows(ts *testscript.TestScript, _ bool, args []string) {
	if got := databaseOf(ts).Rows(testOf(ts), args[0]); got != cmp.Or(args[1:]...) {
		ts.Fatalf("the rows are %q", got)
	}
}

// credits FILE N writes N lines, each of which credits 1 to one of ten accounts.
func scriptCredits(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	var lines bytes.Buffer
	for i := range n {
		fmt.Fprintf(&lines, `{"id":"pay-%d","account":%d,"amount":1}`+"\n", i, 1+i%10)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), lines.Bytes(), 0o600))
}

// database VARIABLE makes another PostgreSQL database.
func scriptDatabase(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], testenv.Postgres(testOf(ts)))
}

// queue VARIABLE gives onceward a broker, and declares a queue there.
func scriptQueue(ts *testscript.TestScript, _ bool, args []string) {
	*brokerOf(ts) = *servetest.Dial(testOf(ts))
	ts.Setenv("ONCEWARD_BROKER", brokerOf(ts).URL)
	ts.Setenv(args[0], brokerOf(ts).Queue())
}

// tidy TYPE... deletes those types' notification queues when the script ends.
func scriptTidy(ts *testscript.TestScript, _ bool, args []string) {
	brokerOf(ts).Tidy(databaseOf(ts), args...)
}

// send QUEUE KEY publishes an empty object, with the key as its message id.
func scriptSend(ts *testscript.TestScript, _ bool, args []string) {
	brokerOf(ts).Send("", args[0], amqp.Publishing{MessageId: args[1], Body: []byte("{}")})
}

// post TYPE KEY STATUS submits an empty object to the server whose output goes to serve.out.
func scriptPost(ts *testscript.TestScript, _ bool, args []string) {
	var url []byte
	testenv.Eventually(testOf(ts), "the server's address", func() bool {
		printed, _ := os.ReadFile(ts.MkAbs("serve.out"))
		url = regexp.MustCompile(`http://[\d.:]+`).Find(printed)
		return url != nil
	})
	if a := (servetest.Client{T: testOf(ts), URL: string(url)}).Submit(args[0], args[1], "{}"); strconv.Itoa(a.Code) != args[2] {
		ts.Fatalf("the answer is %d %s", a.Code, a.Body)
	}
}
