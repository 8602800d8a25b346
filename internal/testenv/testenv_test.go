package testenv_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/testenv"
)

func TestDatabaseIsDroppedDespiteAConnection(t *testing.T) {
	var url string
	var conn *pgx.Conn
	t.Cleanup(func() {
		if conn == nil {
			return
		}
		defer conn.Close(context.Background())
		const noSuchDatabase = "3D000"
		_, err := pgx.Connect(context.Background(), url)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != noSuchDatabase {
			t.Errorf("connecting after cleanup gave %v, want no such database", err)
		}
	})
	url = testenv.Postgres(t)
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
}

func TestMissingServerSkipsUnlessRequired(t *testing.T) {
	for required, want := range map[string]string{"": "--- SKIP", "1": "--- FAIL"} {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^TestDatabaseIsDropped")
		cmd.Env = append(os.Environ(), testenv.PostgresVariable+"=", testenv.RequireVariable+"="+required)
		out, _ := cmd.CombinedOutput()
		if !strings.Contains(string(out), want) || !strings.Contains(string(out), "make test") {
			t.Errorf("with %s=%q, want %s and advice:\n%s", testenv.RequireVariable, required, want, out)
		}
	}
}

func TestNameIsFreshAndNeedsNoQuoting(t *testing.T) {
	t.Run(`Ünïcode "and"; a name far longer than any identifier may be`, func(t *testing.T) {
		name := testenv.Name(t)
		if !regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`).MatchString(name) || name == testenv.Name(t) {
			t.Errorf("got %q", name)
		}
	})
}
