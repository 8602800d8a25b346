package faultnet_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/testenv"
)

func connect(t *testing.T, url string) *pgx.Conn {
	conn := must(pgx.Connect(t.Context(), url))
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// pipeline sends the statements in one flight, unnamed, through the extended protocol.
func pipeline(t *testing.T, conn *pgx.Conn, statements ...string) error {
	var batch pgconn.Batch
	for _, statement := range statements {
		batch.ExecParams(statement, nil, nil, nil, nil)
	}
	return conn.PgConn().ExecBatch(t.Context(), &batch).Close()
}

func TestDropCommitReply(t *testing.T) {
	database := testenv.Postgres(t)
	direct := connect(t, database)
	must(direct.Exec(t.Context(), "CREATE TABLE effects (name text)"))

	for _, c := range []struct{ name, marker, sslmode, statement string }{
		{"no marker", "", "disable", "SELECT 1"},
		{"marker in a request", "needle", "disable", "SELECT length('needle')"},
		{"after TLS was declined", "needle", "prefer", "SELECT 'needle', repeat('x', 200000)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			proxy := startProxy(t, strings.Replace(database, "sslmode=disable", "sslmode="+c.sslmode, 1))
			conn := connect(t, proxy.URL())
			dropped := proxy.DropCommitReply([]byte(c.marker))

			spared := [][]string{{"BEGIN", c.statement, "ROLLBACK"}, {c.statement}}
			if c.marker != "" {
				spared = append(spared, []string{"BEGIN", "SELECT 'heartbeat'", "COMMIT"})
			}
			for _, statements := range spared {
				if err := pipeline(t, conn, statements...); err != nil {
					t.Fatalf("%q: %v", statements, err)
				}
			}

			transaction := []string{"BEGIN", c.statement, "INSERT INTO effects VALUES ('" + c.name + "')", "COMMIT"}
			if pipeline(t, conn, transaction...) == nil {
				t.Fatal("the client learnt of the commit")
			}
			<-dropped
			var rows int
			err := direct.QueryRow(t.Context(), "SELECT count(*) FROM effects WHERE name = $1", c.name).Scan(&rows)
			if err != nil || rows != 1 {
				t.Fatalf("%d rows were committed (%v), want 1", rows, err)
			}
			if err := pipeline(t, connect(t, proxy.URL()), transaction...); err != nil {
				t.Fatalf("a second commit was lost: %v", err)
			}
		})
	}
}

func TestMarkerLastsThroughItsTransactionOnly(t *testing.T) {
	proxy := startProxy(t, testenv.Postgres(t))
	marked, other := connect(t, proxy.URL()), connect(t, proxy.URL())
	dropped := proxy.DropCommitReply([]byte("needle"))

	tx := must(marked.Begin(t.Context()))
	must(tx.Exec(t.Context(), "SELECT length($1)", "needle"))
	if err := pipeline(t, other, "BEGIN", "COMMIT"); err != nil {
		t.Fatalf("another connection's commit was lost: %v", err)
	}
	if tx.Commit(t.Context()) == nil {
		t.Fatal("the client learnt of the commit")
	}
	<-dropped
}
