package conformance_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/postgres"
)

func emptyDatabase(t *testing.T) (w *world, pool *pgxpool.Pool, role string) {
	t.Parallel()
	w = &world{T: t, ctx: t.Context()}
	pool, err := pgxpool.New(w.ctx, testenv.Postgres(t))
	w.must(err)
	t.Cleanup(pool.Close)
	return w, pool, pool.Config().ConnConfig.User
}

// The default search path begins with the schema that has the role's name.
func TestSetupTablesStayOutOfANamespaceNamedLikeTheRole(t *testing.T) {
	w, pool, role := emptyDatabase(t)
	for range 2 { // the second start finds the schema there already
		_, err := onceward.New(w.ctx, postgres.FromPool(pool, postgres.Namespace(role)),
			onceward.Config{Setup: []string{"CREATE TABLE IF NOT EXISTS invoices (id bigint)"}})
		w.must(err)
	}
	for table, schema := range map[string]string{"invoices": "public", "jobs": role} {
		rows, err := pool.Query(w.ctx, "SELECT schemaname::text FROM pg_tables WHERE tablename = $1", table)
		w.must(err)
		schemas, err := pgx.CollectRows(rows, pgx.RowTo[string])
		w.must(err)
		w.equal("schemas with "+table, schemas, []string{schema})
	}
}

func TestANamespaceNamedLikeTheRoleCannotHideATable(t *testing.T) {
	w, pool, role := emptyDatabase(t)
	start := func(sql string) error {
		_, err := pool.Exec(w.ctx, sql)
		w.must(err)
		_, err = onceward.New(w.ctx, postgres.FromPool(pool, postgres.Namespace(role)), onceward.Config{})
		return err
	}
	w.mentions(start("CREATE TABLE jobs (title text)"), `hides "public.jobs"`)
	w.must(start("ALTER TABLE jobs RENAME title TO name; ALTER TABLE jobs RENAME TO ledger")) // the refusal left no schema
	w.mentions(start("CREATE TABLE IF NOT EXISTS ledger (name text)"), `hides "public.ledger"`)
}
