package doctor

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(t *testing.T, findings []Finding) (all string) {
	t.Helper()
	for _, f := range findings {
		if all += fmt.Sprintf("%s %s: %s\n", f.Level, f.Area, f.Message); (f.Level == OK) != (f.Remedy == "") {
			t.Errorf("the remedy does not fit: %+v", f)
		}
	}
	return all
}

func examine(t *testing.T, file string, db servetest.Database, broker string) string {
	t.Helper()
	cfg, err := config.Load(config.Flags{File: servetest.File(t, file), Database: string(db), Broker: broker, Offline: true})
	must(t, err)
	return text(t, Examine(t.Context(), cfg))
}

func TestQueuesThatCanDropMessages(t *testing.T) {
	t.Parallel()
	url := testenv.AMQP(t)
	conn, err := amqp.Dial(url)
	must(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	must(t, err)
	file, want := "", []string{"unseen queue: AMQP shows neither policies"}
	for i, c := range []struct {
		arguments amqp.Table
		finding   string
	}{
		{nil, "warning queue: %q does not exist yet"},
		{amqp.Table{}, "warning queue: %q is a classic queue"},
		{amqp.Table{"x-expires": 600000, "x-single-active-consumer": true}, "problem queue: %q is deleted with its messages when it goes unused"},
		{amqp.Table{"x-message-ttl": 60000, "x-max-priority": 2}, "problem queue: %q drops messages that wait too long"},
		{amqp.Table{"x-queue-type": "quorum", "x-max-length": 5}, "problem queue: %q drops its oldest messages"},
		{amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 3}, "warning queue: %q drops a message after 3 redeliveries"},
		{amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1000000000, "x-max-length": 5, "x-overflow": "reject-publish"}, "ok queue: %q"},
		{amqp.Table{"x-queue-type": "quorum", "x-message-ttl": 60000, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "7"}, "ok queue: %q"},
	} {
		name := testenv.Name(t)
		if c.arguments != nil {
			_, err := ch.QueueDeclare(name, true, false, false, false, c.arguments)
			must(t, err)
			defer func() { _, _ = ch.QueueDelete(name, false, false, false) }()
		}
		file += fmt.Sprintf("[handlers.h%d]\nsql.run = 'SELECT 1'\nconsume.queue = %q\n", i, name)
		want = append(want, fmt.Sprintf(c.finding, name))
	}
	db := servetest.SQLite(t)
	first := examine(t, file, db, url)
	servetest.Contains(t, first, want...)
	if second := examine(t, file, db, url); second != first {
		t.Errorf("the first look changed something:\n%s\n%s", first, second)
	}

	// Were a queue deleted in mid-probe, the next declare would not bring it back.
	for _, kind := range []string{"classic", "quorum"} {
		name := testenv.Name(t)
		if onChannel(conn, func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclare(name, true, false, false, false, amqp.Table{unusable: "none", "x-queue-type": kind})
			return err
		}) == nil {
			_, _ = ch.QueueDelete(name, false, false, false)
			t.Errorf("a probe can create a %s queue", kind)
		}
	}

	refused := examine(t, "", db, strings.Replace(url, "@", "hunter2@", 1))
	if servetest.Contains(t, refused, "problem broker"); strings.Contains(refused, "hunter2") {
		t.Error(refused)
	}
}

func TestWhatWouldStopServeIsAProblem(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{
		`consume.queue = "q"`: "ok config",
		`keep_keys = "1s"`:    "problem config",
		`schema = "no.json"`:  "problem config",
		`timeout = "soon"`:    "problem config",
		`timeout = "${NO_X}"`: "unseen config",
	} {
		servetest.Contains(t, setting+examine(t, "[handlers.a]\nsql.run = 'SELECT 1'\n"+setting, servetest.SQLite(t), ""), want)
	}
}

func TestASQLiteFileIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	db := servetest.SQLite(t)
	db.Rows(t, "CREATE TABLE ledger (n bigint)")
	before, err := os.ReadFile(string(db))
	must(t, err)
	found := examine(t, "handlers.a.sql.run = 'INSERT INTO ledger VALUES (1)'\nhandlers.b.sql.run = 'SELECT m FROM ledger; -- m'", db, "")
	servetest.Contains(t, found, "journal mode is delete", `can prepare the statements of "a"`, "no such column: m")
	if after, _ := os.ReadFile(string(db)); !bytes.Equal(before, after) {
		t.Error("the file changed")
	}
}

func TestPostgresSettingsAreRead(t *testing.T) {
	t.Parallel()
	db := servetest.Database(testenv.Postgres(t) + "&synchronous_commit=off&default_transaction_read_only=on")
	servetest.Contains(t, examine(t, "", db, ""), "warning durability: synchronous_commit is off", "problem database: This connection is read-only")
}

func TestPostgresSettingsAreJudged(t *testing.T) {
	for want, change := range map[string]func(*serverSettings){
		"ok durability":                         func(*serverSettings) {},
		"problem durability: fsync":             func(s *serverSettings) { s.fsync = "off" },
		"warning durability: full_page_writes":  func(s *serverSettings) { s.fullPageWrites = "off" },
		"warning standbys: Commits wait for no": func(s *serverSettings) { s.standbys, s.hidden = 1, 1 },
		"problem standbys":                      func(s *serverSettings) { s.standbyNames = "a" },
		"unseen standbys":                       func(s *serverSettings) { s.standbyNames, s.standbys, s.hidden = "a", 1, 1 },
		"warning standbys: Of 2":                func(s *serverSettings) { s.standbyNames, s.standbys, s.asynchronous = "a", 2, 1 },
	} {
		s, e := serverSettings{fsync: "on", fullPageWrites: "on", synchronousCommit: "on"}, &exam{}
		change(&s)
		s.judge(e)
		servetest.Contains(t, text(t, e.findings), want)
	}
}

func TestAStuckOutboxIsAProblem(t *testing.T) {
	for want, system := range map[string]onceward.System{
		"ok outbox":                          {Outbox: 3, OldestEvent: time.Now()},
		"problem outbox: The oldest of 3":    {Outbox: 3, OldestEvent: time.Now().Add(-time.Hour)},
		"problem outbox: The broker refuses": {Outbox: 3, Refused: 1, OldestEvent: time.Now()},
	} {
		e := &exam{}
		e.outbox(system)
		servetest.Contains(t, text(t, e.findings), want)
	}
}

func TestARoleNamedAsTheSchema(t *testing.T) {
	t.Parallel()
	db := servetest.Database(testenv.Postgres(t))
	for namespace, want := range map[string]bool{db.Rows(t, "SELECT current_user::text"): true, "another": false} {
		if findings := examine(t, fmt.Sprintf("namespace = %q", namespace), db, ""); strings.Contains(findings, "warning role") != want {
			t.Errorf("with the namespace %s:\n%s", namespace, findings)
		}
	}
}
