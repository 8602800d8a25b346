package cli

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service"
	"github.com/onceward/onceward/sqlite"
)

var errKeyColumn = errors.New("it must give one column, of text, integers or UUIDs: cast any other to the text that messages carry")

// spool is a temporary file of keys.
type spool struct{ *os.File }

func (s spool) Close() error { return errors.Join(s.File.Close(), os.Remove(s.Name())) }

// spoolKeys runs the query to its end before anything is imported. Left open, it would hold back
// vacuum or SQLite's checkpoints, and keep one of a pooler's connections from the import.
func (s *Session) spoolKeys(ctx context.Context, in Import) (_ io.ReadCloser, size int64, _ error) {
	file, err := os.CreateTemp("", "onceward-keys-")
	if err != nil {
		return nil, 0, err
	}
	out := bufio.NewWriter(file)
	encoder := gob.NewEncoder(out)
	keep := func(key string) error { return encoder.Encode(key) }
	if store, ok := s.Store.Store.(*sqlite.Store); ok {
		err = querySQLite(ctx, store.Reader(), in.SQL, keep)
	} else {
		err = queryPostgres(ctx, s.Config.Database, in.SQL, keep)
	}
	if err = cmp.Or(ctx.Err(), err, out.Flush()); err == nil {
		size, err = file.Seek(0, io.SeekCurrent)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("the query failed, and nothing was imported: %w", err), spool{file}.Close())
	}
	return spool{file}, size, nil
}

func readSpool(r io.Reader) iter.Seq2[foundKey, error] {
	return func(yield func(foundKey, error) bool) {
		decoder := gob.NewDecoder(r)
		for row := 1; ; row++ {
			key := foundKey{number: row}
			err := decoder.Decode(&key.value)
			if padded(key.value) {
				key.invalid = errPadded
			}
			if errors.Is(err, io.EOF) || !yield(key, err) || err != nil {
				return
			}
		}
	}
}

// queryPostgres prepares nothing by name, so it suits any pooler. NULL is kept as an empty key.
func queryPostgres(ctx context.Context, db config.Database, query string, keep func(string) error) error {
	conn, err := service.Connect(ctx, db)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// With row_security off, a policy that would hide keys is an error.
	if err := conn.PgConn().Exec(ctx, "BEGIN READ ONLY; SET LOCAL row_security = off").Close(); err != nil {
		return err
	}
	rows := conn.PgConn().ExecParams(ctx, query, nil, nil, nil, nil)
	keyTypes := []uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.UUIDOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID}
	for rows.NextRow() {
		if columns := rows.FieldDescriptions(); len(columns) != 1 || !slices.Contains(keyTypes, columns[0].DataTypeOID) {
			return errKeyColumn
		}
		if err := keep(string(rows.Values()[0])); err != nil {
			return err
		}
	}
	_, err = rows.Close()
	return err
}

func querySQLite(ctx context.Context, db *sql.DB, query string, keep func(string) error) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var value any
		if rows.Scan(&value) != nil {
			return errKeyColumn
		}
		switch value.(type) {
		case nil:
			err = keep("")
		case string, int64:
			err = keep(fmt.Sprint(value))
		default:
			err = errKeyColumn
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}
