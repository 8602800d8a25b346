package postgres

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/internal/engine"
)

// This file carries the engine's few value types to and from PostgreSQL. Its columns are on the
// main path, where pgx's general codecs would allocate for every element.

// epoch is PostgreSQL's, 2000-01-01, as an Instant.
const epoch = 946684800_000000

// binaryArgs encodes arguments. If single is set, a column stands for its one value.
func binaryArgs(args []any, single bool) (values [][]byte, oids []uint32) {
	values, oids = make([][]byte, len(args)), make([]uint32, len(args))
	for i, arg := range args {
		switch v := arg.(type) {
		case string:
			values[i], oids[i] = putText([]byte{}, v), pgtype.TextOID
		case int64:
			values[i], oids[i] = putInt(nil, v), pgtype.Int8OID
		case bool:
			values[i], oids[i] = putBool(nil, v), pgtype.BoolOID
		case []byte:
			values[i], oids[i] = v, pgtype.ByteaOID
		case engine.ID:
			values[i], oids[i] = putID(nil, v), pgtype.UUIDOID
		case engine.Instant:
			values[i], oids[i] = putInstant(nil, v), pgtype.TimestamptzOID
		case []string:
			values[i], oids[i] = array(v, length(v), single, pgtype.TextOID, pgtype.TextArrayOID, putText)
		case []int64:
			values[i], oids[i] = array(v, 8*len(v), single, pgtype.Int8OID, pgtype.Int8ArrayOID, putInt)
		case []bool:
			values[i], oids[i] = array(v, len(v), single, pgtype.BoolOID, pgtype.BoolArrayOID, putBool)
		case [][]byte:
			values[i], oids[i] = array(v, length(v), single, pgtype.ByteaOID, pgtype.ByteaArrayOID, putBytes)
		case []engine.ID:
			values[i], oids[i] = array(v, 16*len(v), single, pgtype.UUIDOID, pgtype.UUIDArrayOID, putID)
		case []engine.Instant:
			values[i], oids[i] = array(v, 8*len(v), single, pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID, putInstant)
		}
	}
	return values, oids
}

// Each put function appends a value, or returns nil for NULL.

func putText(b []byte, v string) []byte { return append(b, v...) }
func putInt(b []byte, v int64) []byte   { return binary.BigEndian.AppendUint64(b, uint64(v)) }

func putID(b []byte, v engine.ID) []byte {
	if v == (engine.ID{}) {
		return nil
	}
	return append(b, v[:]...)
}

func putBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

func putBytes(b, v []byte) []byte {
	if v == nil {
		return nil
	}
	return append(b, v...)
}

func putInstant(b []byte, v engine.Instant) []byte {
	if v == 0 {
		return nil
	}
	return putInt(b, int64(v)-epoch)
}

func length[T string | []byte](items []T) (n int) {
	for _, item := range items {
		n += len(item)
	}
	return n
}

// array encodes items whose values take size bytes in all.
func array[T any](items []T, size int, single bool, oid, arrayOID uint32, put func([]byte, T) []byte) ([]byte, uint32) {
	if single {
		return put([]byte{}, items[0]), oid
	}
	b := make([]byte, 0, 20+4*len(items)+size)
	for _, word := range []uint32{1, 1, oid, uint32(len(items)), 1} { // dimensions, may hold NULL, type, length, first index
		b = binary.BigEndian.AppendUint32(b, word)
	}
	for _, item := range items {
		b = append(b, 0xff, 0xff, 0xff, 0xff) // the length of a NULL
		if longer := put(b, item); longer != nil {
			binary.BigEndian.PutUint32(longer[len(b)-4:], uint32(len(longer)-len(b)))
			b = longer
		}
	}
	return b, arrayOID
}

// row is a row in binary format.
type row [][]byte

func (r *row) Scan(dest ...any) error {
	if len(dest) != len(*r) {
		return fmt.Errorf("a row has %d columns where %d were expected", len(*r), len(dest))
	}
	for i, value := range *r {
		switch d := dest[i].(type) {
		case *string:
			*d = string(value)
		case *[]byte:
			*d = bytes.Clone(value)
		case *bool:
			*d = integer(value) != 0
		case *int64:
			*d = integer(value)
		case *engine.ID:
			*d = engine.ID{}
			copy(d[:], value)
		case *engine.Instant:
			if *d = 0; value != nil {
				*d = engine.Instant(integer(value) + epoch)
			}
		default:
			return fmt.Errorf("cannot scan into a %T", d)
		}
	}
	return nil
}

// integer reads a signed big-endian integer of any width.
func integer(value []byte) (n int64) {
	for _, b := range value {
		n = n<<8 | int64(b)
	}
	unused := 64 - 8*min(len(value), 8)
	return n << unused >> unused
}

// plainArgs gives the arguments types that pgx knows, for a transaction that is not the store's own.
func plainArgs(args []any) []any {
	plain := make([]any, len(args))
	for i, arg := range args {
		switch v := arg.(type) {
		case engine.Instant:
			plain[i] = timestamp(v)
		case []engine.Instant:
			plain[i] = convert(v, timestamp)
		case []engine.ID:
			plain[i] = convert(v, func(id engine.ID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: id != engine.ID{}} })
		default:
			plain[i] = arg
		}
	}
	return plain
}

func timestamp(t engine.Instant) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: t.Time(), Valid: t != 0}
}

func convert[T, V any](items []T, f func(T) V) []V {
	out := make([]V, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
