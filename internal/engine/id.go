package engine

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"time"
	"uuid"
)

// ID identifies a job. It is derived from the tenant, type and key, so it is the same on every run
// and in every process, and one unique index guards both the id and the key. Its text is a UUID.
type ID [16]byte

// deriveID hashes length-prefixed parts. Stored ids depend on it, so it can never change.
func deriveID(parts ...string) ID {
	buf := make([]byte, 0, 192)
	for _, part := range parts {
		buf = append(binary.AppendUvarint(buf, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(buf)
	return ID(sum[:16]).stamped()
}

// JobID returns the id of the job with this identity.
func JobID(tenant, typ, key string) ID { return deriveID("job", tenant, typ, key) }

// shelf is a number for a range of an index, which compares faster than the names that it stands for.
// Queries test those names too, so two ranges may share one. Stored rows depend on it.
func shelf(names ...string) int64 {
	sum := fnv.New64a()
	for _, name := range names {
		_, _ = sum.Write([]byte(name)) // never fails
		_, _ = sum.Write([]byte{0})
	}
	return int64(sum.Sum64())
}

func randomID() (id ID) {
	_, _ = rand.Read(id[:]) // never fails
	return id.stamped()
}

// stamped marks the id as a version 8 UUID, since receivers of a key may insist on a valid one.
func (id ID) stamped() ID {
	id[6] = id[6]&0x0f | 0x80
	id[8] = id[8]&0x3f | 0x80
	return id
}

// ParseID reads the text of an ID.
func ParseID(s string) (ID, error) {
	id, err := uuid.Parse(s)
	if err != nil {
		return ID{}, fmt.Errorf("%w: %.60q is not a job id", ErrInvalid, s)
	}
	return ID(id), nil
}

func (id ID) String() string { return uuid.UUID(id).String() }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

// Scan implements sql.Scanner.
func (id *ID) Scan(src any) (err error) {
	if src == nil {
		*id = ID{}
		return nil
	}
	if raw, ok := src.([]byte); ok && len(raw) == len(id) {
		*id = ID(raw)
		return nil
	}
	*id, err = ParseID(fmt.Sprint(src))
	return err
}

// Instant is a time in microseconds since 1970, which no time zone can alter. Zero is no time.
type Instant int64

// dawn is earlier than any stored instant.
const dawn Instant = 1

func (e *Engine) now() Instant { return Instant(e.rig.Now().UnixMicro()) }

func (t Instant) add(d time.Duration) Instant { return t + Instant(d.Microseconds()) }

func (t Instant) sub(u Instant) time.Duration { return time.Duration(t-u) * time.Microsecond }

// Time returns the instant in UTC, or the zero time.
func (t Instant) Time() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// Scan implements sql.Scanner.
func (t *Instant) Scan(src any) error {
	switch v := src.(type) {
	case nil:
		*t = 0
	case int64:
		*t = Instant(v)
	case time.Time:
		*t = Instant(v.UnixMicro())
	default:
		return fmt.Errorf("a %T is not an instant", src)
	}
	return nil
}
