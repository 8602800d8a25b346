// Command consumer is a sample for onceward check, with a mode for each of two sound designs and for
// each common mistake. It writes a row to the table ledger for every message.
//
//	AMQP_URL=amqp://... DATABASE_URL=ledger.db consumer MODE QUEUE
package main

import (
	"database/sql"
	"errors"
	"log"
	"os"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	amqp "github.com/rabbitmq/amqp091-go"
	_ "modernc.org/sqlite"
)

var (
	db         *sql.DB
	remembered = map[string]bool{}
)

// modes has the handler of each mode. The message is acknowledged when it returns, unless main says otherwise.
var modes = map[string]func(key, body string){
	// Sound: the key and the effect commit together.
	"transaction": func(key, _ string) { once(key, key) },
	// Sound: the message is stored, acknowledged, and applied in the background.
	"inbox": func(key, _ string) { exec(db, `INSERT INTO inbox (id) VALUES ($1) ON CONFLICT DO NOTHING`, key) },

	"auto-ack":    func(key, _ string) { once(key, key) },
	"ack-first":   func(key, _ string) { once(key, key) },
	"body-as-key": func(key, body string) { once(body, key) },
	"no-key":      func(key, _ string) { credit(db, key) },
	"memory": func(key, _ string) {
		if !remembered[key] {
			credit(db, key)
			remembered[key] = true
		}
	},
	"key-first": func(key, _ string) {
		if record(db, key) {
			credit(db, key)
		}
	},
	"key-last": func(key, _ string) {
		if !seen(key) {
			credit(db, key)
			record(db, key)
		}
	},
	"unlocked": func(key, _ string) {
		if !seen(key) {
			transact(func(tx *sql.Tx) {
				credit(tx, key)
				record(tx, key)
			})
		}
	},

	// These two leave nothing to judge.
	"reject":  nil,
	"requeue": nil,
}

func main() {
	mode, queue := os.Args[1], os.Args[2]
	handle, known := modes[mode]
	if !known {
		log.Fatalf("no mode %q", mode)
	}
	open(os.Getenv("DATABASE_URL"))
	if mode == "inbox" {
		go applyInbox()
	}
	ch := must(must(amqp.Dial(os.Getenv("AMQP_URL"))).Channel())
	for d := range must(ch.Consume(queue, "", mode == "auto-ack", false, false, false, nil)) {
		switch mode {
		case "reject", "requeue":
			check(d.Reject(mode == "requeue"))
		case "auto-ack":
			handle(d.MessageId, string(d.Body))
		case "ack-first":
			check(d.Ack(false))
			handle(d.MessageId, string(d.Body))
		default:
			handle(d.MessageId, string(d.Body))
			check(d.Ack(false))
		}
	}
	log.Fatal("the channel was closed")
}

func open(database string) {
	if strings.HasPrefix(database, "postgres") {
		db = must(sql.Open("pgx", database))
	} else {
		db = must(sql.Open("sqlite", database+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_txlock=immediate"))
	}
	exec(db, `CREATE TABLE IF NOT EXISTS ledger (op text);
		CREATE TABLE IF NOT EXISTS seen (id text PRIMARY KEY);
		CREATE TABLE IF NOT EXISTS inbox (id text PRIMARY KEY)`)
}

// applyInbox waits as long as TAKEOVER says if it finds work that another process left.
func applyInbox() {
	takeover, _ := time.ParseDuration(os.Getenv("TAKEOVER"))
	for ; ; takeover = 0 {
		var key string
		err := db.QueryRow(`SELECT id FROM inbox WHERE id NOT IN (SELECT id FROM seen) LIMIT 1`).Scan(&key)
		if errors.Is(err, sql.ErrNoRows) {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		check(err)
		time.Sleep(takeover)
		once(key, key)
	}
}

func once(identity, key string) {
	transact(func(tx *sql.Tx) {
		if record(tx, identity) {
			credit(tx, key)
		}
	})
}

type executor interface {
	Exec(query string, args ...any) (sql.Result, error)
}

func credit(on executor, key string) { exec(on, `INSERT INTO ledger (op) VALUES ($1)`, key) }

// record reports whether the key is new.
func record(on executor, key string) bool {
	return exec(on, `INSERT INTO seen (id) VALUES ($1) ON CONFLICT DO NOTHING`, key) == 1
}

func seen(key string) (found bool) {
	check(db.QueryRow(`SELECT EXISTS (SELECT 1 FROM seen WHERE id = $1)`, key).Scan(&found))
	return found
}

func transact(work func(*sql.Tx)) {
	tx := must(db.Begin())
	work(tx)
	check(tx.Commit())
}

// exec takes as long as WORK says, like a statement to a distant server.
func exec(on executor, query string, args ...any) int64 {
	if work, err := time.ParseDuration(os.Getenv("WORK")); err == nil && args != nil {
		time.Sleep(work)
	}
	return must(must(on.Exec(query, args...)).RowsAffected())
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
