package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/postgres"
)

func keyRows() []row {
	return []row{{
		name: "slow/keys", title: "Quorum queue into PostgreSQL with 10 million stored keys",
		work: work{StoredKeys: 10_000_000}, measure: measureQueue, figures: faster(0.7, 0), seconds: 3, limit: 10 * time.Minute,
		contenders: []contender{
			library(oncewardConsume, 25_000),
			library(oncewardConsume, 35_000).baseline("Onceward, empty table", func(w *work) { w.StoredKeys = 0 }),
		},
	}}
}

// loadKeys writes rows like those of consumed messages: random ids and keys, and no body. Their type
// and status are those of the one job that importModel has stored.
const loadKeys = `
	INSERT INTO onceward.jobs (id, created_at, finished_at, attempts, shelf, status, tenant, type, key, fingerprint)
	SELECT md5(n::text)::uuid, at, at, 1, shelf, status, tenant, type, md5((-n)::text)::uuid::text, '\x01'::bytea || sha256(int8send(n))
	FROM (SELECT * FROM onceward.jobs LIMIT 1) model,
		(SELECT n, now() - interval '30 days' + n * interval '100 ms' AS at FROM (SELECT generate_series(1, %d::bigint) AS n) numbers) jobs`

func importModel(ctx context.Context, store onceward.Store) error {
	app, err := onceward.New(ctx, store, onceward.Config{})
	if err == nil {
		onceward.Declare[credit](app, jobType)
		_, err = app.ImportKeys(ctx, jobType, "", []string{"model"})
	}
	return err
}

// jobIndexes gives, for each index on the jobs table, the statements that drop and restore it.
// Building them afterwards is many times quicker. Random inserts leave an index about 70% full.
const jobIndexes = `
	SELECT coalesce('ALTER TABLE onceward.jobs DROP CONSTRAINT ' || conname, 'DROP INDEX ' || indexrelid::regclass),
		coalesce('ALTER TABLE onceward.jobs ADD CONSTRAINT ' || conname || ' ' || pg_get_constraintdef(c.oid) ||
			' WITH (fillfactor = 70); ALTER INDEX ' || indexrelid::regclass || ' RESET (fillfactor)', pg_get_indexdef(indexrelid))
	FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid AND conrelid = indrelid
	WHERE indrelid = 'onceward.jobs'::regclass`

// databaseWithKeys fills one database, which every round then adds to.
func (b *bench) databaseWithKeys(ctx context.Context, keys int) (string, error) {
	if b.loaded != "" {
		return b.loaded, nil
	}
	keys = int(float64(keys) * b.scale)
	fmt.Fprintf(os.Stderr, "  (loading %s keys)\n", number(float64(keys)))
	url, err := b.newDatabase(ctx, &b.cleanup)
	if err != nil {
		return "", err
	}
	db, err := sql.Open("pgx", url)
	if err != nil {
		return "", err
	}
	defer db.Close()
	if err := importModel(ctx, postgres.FromDB(db)); err != nil {
		return "", err
	}
	indexes, err := collect(ctx, db, jobIndexes, func(i *[2]string) []any { return []any{&i[0], &i[1]} })
	if err != nil {
		return "", err
	}
	var drop, restore []string
	for _, index := range indexes {
		drop, restore = append(drop, index[0]), append(restore, "SET maintenance_work_mem = '1GB'; "+index[1])
	}
	load := []string{fmt.Sprintf(loadKeys, keys)}
	if err := execAll(ctx, db, slices.Concat(drop, load, restore, []string{"VACUUM ANALYZE onceward.jobs"})...); err != nil {
		return "", err
	}
	b.loaded = url
	return url, nil
}
