package postgres

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testenv"
)

func TestClassify(t *testing.T) {
	code := func(code string) error { return &pgconn.PgError{Code: code} }
	for want, errs := range map[engine.Fault][]error{
		engine.Refused:   {code("23505"), code("42601"), code("P0001"), code("0A000"), code(""), errRolledBack, errors.New("declined")},
		engine.Slow:      {code("57014")},
		engine.Contended: {code("55P03"), code("40001"), code("40P01")},
		engine.Down:      {code("53100"), code("58030"), code("25006")},
		engine.Lost:      {&pgconn.PgError{Code: "57P01", SeverityUnlocalized: "FATAL"}, pgconn.ErrConnClosed, &severedError{io.EOF}},
		engine.Network:   {io.ErrUnexpectedEOF},
	} {
		for _, err := range errs {
			if got := new(driver).Classify(fmt.Errorf("wrapped: %w", err)); got != want {
				t.Errorf("%v is of class %d, want %d", err, got, want)
			}
		}
	}
}

func TestAPoolTooSmallForTheHeartbeatIsRefused(t *testing.T) {
	db, err := sql.Open("pgx", testenv.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	if _, err := engine.New(t.Context(), FromDB(db).Driver(), engine.Config{}); err == nil || !strings.Contains(err.Error(), "at least 2") {
		t.Errorf("got %v", err)
	}
}

func TestCommittingAFailedTransactionIsAnError(t *testing.T) {
	db, err := sql.Open("pgx", testenv.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	c, err := FromDB(db).Driver().Acquire(t.Context(), engine.Write)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Release()
	begin, commit := engine.Stmt{Op: engine.OpBegin, Mode: &engine.Mode{}}, engine.Stmt{Op: engine.OpCommit}
	if at, err := c.Run(t.Context(), []engine.Stmt{begin, commit, begin, {SQL: "SELECT 1/0"}, commit}); at != 3 || err == nil {
		t.Fatalf("stopped at %d with %v", at, err)
	}
	if _, err := c.Run(t.Context(), []engine.Stmt{commit}); !errors.Is(err, errRolledBack) {
		t.Errorf("COMMIT gave %v", err)
	}
}
