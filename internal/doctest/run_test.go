//go:build linux || darwin

package doctest

import (
	"database/sql"
	"encoding/json"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

var (
	quickStart     = listing{"README.md", "go run ./cmd/onceward serve"}
	composeSecrets = listing{"docs/install.md", "cd deploy"}
)

// runs has the blocks that are run as written.
var runs = map[listing]func(t *testing.T, code string){
	quickStart:                                    func(t *testing.T, _ string) { startLedger(t) },
	{"README.md", "curl"}:                         creditsOnce,
	{"docs/http.md", "curl"}:                      creditsOnce,
	{"docs/http.md", `{"id"`}:                     showsAJob,
	{"docs/http.md", `{"type": "about:blank"`}:    showsAProblem,
	{"docs/messaging.md", "SELECT onceward."}:     func(t *testing.T, code string) { submits(t, code, servetest.Database(testenv.Postgres(t))) },
	{"docs/messaging.md", "INSERT INTO onceward"}: func(t *testing.T, code string) { submits(t, code, servetest.SQLite(t)) },
	{"docs/scaling.md", "database"}:               failsOver,
	{"docs/lab.md", "onceward lab list"}:          labHolds,
	{"docs/check.md", "work=$(mktemp -d)"}:        checkClears,
	composeSecrets:                                func(t *testing.T, _ string) { makeSecrets(t) },
	{"docs/install.md", ". ./.env"}:               composeCreditsOnce,
}

func TestListedBlocksRun(t *testing.T) {
	t.Parallel()
	for l, run := range runs {
		t.Run(l.page+" "+l.begins, func(t *testing.T) {
			t.Parallel()
			for _, b := range l.blocks(t) {
				run(t, b.code)
			}
		})
	}
}

// startLedger follows the README, but keeps the database out of the checkout.
func startLedger(t *testing.T) (*shell, servetest.Database, servetest.Client) {
	sh, db := newShell(t), servetest.SQLite(t)
	sh.enterCheckout()
	sh.export("ONCEWARD_DATABASE", string(db))
	client := servetest.Client{T: t, URL: "http://" + sh.serve(quickStart.blocks(t)[0].code)}
	servetest.Contains(t, client.Get("/").Body, "<title>")
	return sh, db, client
}

func creditsOnce(t *testing.T, code string) {
	need(t, "curl")
	sh, db, client := startLedger(t)
	for range 2 {
		servetest.Contains(t, sh.run(code), `"key":"payment-42"`)
		client.Await("status=completed", nil)
	}
	db.Expect(t, "SELECT balance FROM accounts WHERE id = 7", "100")
}

func serveLedger(t *testing.T, db servetest.Database) *servetest.Server {
	return servetest.Start(t, servetest.Options{File: root + "/examples/ledger/onceward.toml", Database: db})
}

func showsAJob(t *testing.T, code string) {
	answer := serveLedger(t, servetest.SQLite(t)).Run("credit", "payment-42", `{"account": 7, "amount": 100}`)
	sameJSON(t, code, answer.Body, "created_at", "finished_at")
}

func showsAProblem(t *testing.T, code string) {
	answer := serveLedger(t, servetest.SQLite(t)).Do("POST", "/api/v1/jobs", `{"type": "credit"}`, "Idempotency-Key: k")
	sameJSON(t, code, answer.Body)
}

// sameJSON wants two objects to have the same members, with the same values apart from those that vary.
func sameJSON(t *testing.T, shown, answered string, vary ...string) {
	normal := func(text string) string {
		var members map[string]any
		must(t, json.Unmarshal([]byte(text), &members))
		for _, name := range vary {
			_, members[name] = members[name]
		}
		sorted, err := json.Marshal(members)
		must(t, err)
		return string(sorted)
	}
	if normal(shown) != normal(answered) {
		t.Errorf("the page shows\n%s\nand the API answers\n%s", normal(shown), normal(answered))
	}
}

func submits(t *testing.T, code string, db servetest.Database) {
	server := serveLedger(t, db)
	driver, source := "sqlite", string(db)+"?_pragma=busy_timeout(30000)"
	if db.Postgres() {
		driver, source = "pgx", string(db)
	}
	program, err := sql.Open(driver, source)
	must(t, err)
	defer program.Close()
	_, err = program.ExecContext(t.Context(), code)
	must(t, err)
	server.Await("key=payment-42&status=completed", nil)
	db.Expect(t, "SELECT balance FROM accounts WHERE id = 7", "100")
	if events, err := server.App.Outbox(t.Context(), 0, 2); err != nil || len(events) != 1 {
		t.Errorf("the outbox has %v, %v", events, err)
	}
}

var twoHosts = regexp.MustCompile(`"postgres://\S+@pg1,pg2/ledger\?(\S+)"`)

// failsOver serves from a primary and its standby with the settings of the block's URL. The brokers
// are only loaded.
func failsOver(t *testing.T, code string) {
	must(t, load(t, code))
	primary := testenv.OwnPostgres(t)
	standby, err := primary.StartStandby(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, standby.Close()) })
	first, err := url.Parse(primary.URL())
	must(t, err)
	both, err := url.Parse(standby.URL())
	must(t, err)
	// With the standby listed first, only the settings can lead to the primary.
	both.Host += "," + first.Host
	both.RawQuery += "&" + twoHosts.FindStringSubmatch(code)[1]

	server := serveLedger(t, servetest.Database(both.String()))
	const credit = `{"account": 7, "amount": 100}`
	servetest.Contains(t, server.Run("credit", "before", credit).Body, `"status":"completed"`)
	must(t, primary.Kill())
	must(t, standby.Promote(t.Context()))
	for _, key := range []string{"before", "after"} {
		testenv.Eventually(t, "the job "+key, func() bool { return server.Run("credit", key, credit).Status == "completed" })
	}
	servetest.Database(standby.URL()).Expect(t, "SELECT balance FROM accounts WHERE id = 7", "200")
}

func labHolds(t *testing.T, code string) {
	database, broker := testenv.Postgres(t), testenv.AMQP(t)
	sh := newShell(t)
	sh.export("DATABASE", database)
	sh.export("BROKER", broker)
	servetest.Contains(t, sh.run(code), "files match", "held")
}

func checkClears(t *testing.T, code string) {
	broker := servetest.Dial(t)
	sh := newShell(t)
	sh.enterCheckout()
	sh.export("BROKER", broker.URL)
	sh.export("QUEUE", broker.Queue())
	servetest.Contains(t, sh.run(code), "SOUND in these trials")
}

// makeSecrets leaves the shell in the folder that has .env.
func makeSecrets(t *testing.T) *shell {
	need(t, "openssl")
	sh := newShell(t)
	sh.run("mkdir deploy\n" + composeSecrets.blocks(t)[0].code)
	sh.dir += "/deploy"
	servetest.Contains(t, sh.run("ls -l .env"), "-rw-------")
	secrets := sh.run("cat .env")
	for _, wanted := range regexp.MustCompile(`\$\{(\w+)`).FindAllStringSubmatch(project.read("deploy/compose.yaml"), -1) {
		servetest.Contains(t, secrets, wanted[1]+"=")
	}
	return sh
}

// composeCreditsOnce serves Compose's config with no containers.
func composeCreditsOnce(t *testing.T, code string) {
	need(t, "curl")
	db, broker := servetest.Database(testenv.Postgres(t)), servetest.Dial(t)
	config := strings.Replace(project.read("deploy/onceward.toml"), `"payments"`, `"`+broker.Queue()+`"`, 1)
	sh := makeSecrets(t)
	sh.export("ONCEWARD_CONFIG", servetest.File(t, config))
	sh.export("ONCEWARD_DATABASE", string(db))
	sh.export("ONCEWARD_BROKER", broker.URL)
	sh.serve("set -a; . ./.env; exec onceward serve")
	broker.Tidy(db, "credit")
	for range 2 {
		servetest.Contains(t, sh.run(code), `"key":"payment-42"`)
		testenv.Eventually(t, "the job", func() bool { return db.Rows(t, "SELECT status FROM onceward.jobs") == "completed" })
	}
	db.Expect(t, "SELECT op FROM ledger", "payment-42")
	must(t, sh.Close()) // before its queues are deleted, or it would declare them again
}

func need(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not installed")
	}
}
