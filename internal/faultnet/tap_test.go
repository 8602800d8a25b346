package faultnet_test

import (
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/testenv"
)

func TestTapTellsOfEachCommitBeforeTheClientKnows(t *testing.T) {
	t.Parallel()
	var commits atomic.Int64
	tap, err := faultnet.StartTap(testenv.Postgres(t), func() { commits.Add(1) })
	if err != nil {
		t.Fatal(err)
	}
	defer tap.Close()
	conn, err := pgx.Connect(t.Context(), tap.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	for _, step := range []struct {
		sql     string
		commits int64
	}{
		{"CREATE TABLE t (n int PRIMARY KEY)", 0}, {"SELECT * FROM t", 0},
		{"INSERT INTO t VALUES (1)", 1}, {"INSERT INTO t VALUES (2); INSERT INTO t VALUES (1)", 0},
		{"BEGIN", 0}, {"INSERT INTO t VALUES (2)", 0}, {"COMMIT", 1},
		{"BEGIN", 0}, {"INSERT INTO t VALUES (3)", 0}, {"ROLLBACK", 0},
	} {
		_, err := conn.Exec(t.Context(), step.sql)
		if got := commits.Swap(0); got != step.commits {
			t.Errorf("%s: %d commits, want %d (error: %v)", step.sql, got, step.commits, err)
		}
	}
}
