package main

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
	"uuid"
)

// work describes the jobs of a row. The zero value is one insert into PostgreSQL for each.
type work struct {
	SQLite bool
	// Live makes Onceward's handler use the job's own transaction.
	Live bool
	// NoEffect makes the handler do nothing.
	NoEffect bool
	// Accounts, if set, adds a balance update over so many rows.
	Accounts int
	Tenants  int
	// OrderKeys, if set, spreads stored jobs over so many order keys.
	OrderKeys int
	Processes int
	// NoteBytes pads the payload.
	NoteBytes int

	Duplicates, Refusals bool
	// SlowInsert makes the insert sleep for 2 ms in the server.
	SlowInsert  bool
	HandlerTime time.Duration
	// HeldRow sends one job in a hundred to heldAccount.
	HeldRow     bool
	OldSnapshot bool
	RoundTrip   time.Duration
	StoredKeys  int
}

// heldAccount is the row that the application locks. No other work uses it.
const heldAccount = 0

// credit is every job's payload: about 250 bytes of JSON.
type credit struct {
	Key      string `json:"key" river:"unique"`
	Account  int64  `json:"account"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
	IssuedAt string `json:"issued_at"`
	Note     string `json:"note"`
}

func (c credit) body() []byte {
	body, _ := json.Marshal(c) // strings and integers always encode
	return body
}

// refused reports whether the effects table's CHECK turns the credit down.
func (c credit) refused() bool { return c.Amount <= 0 }

// credits gives the same jobs for the same seed, so that a child and its parent agree on them.
func (w work) credits(seed uint64, n int) []credit {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	source := rand.NewChaCha8(key)
	random := rand.New(source)

	const offsets = 1 << 16
	size := cmp.Or(w.NoteBytes, 110)
	noise := make([]byte, size+offsets)
	_, _ = source.Read(noise) // never fails
	text := base64.RawURLEncoding.EncodeToString(noise)

	credits := make([]credit, n)
	for i := range credits {
		var id uuid.UUID
		_, _ = source.Read(id[:])
		c := credit{
			Key:      id.String(),
			Account:  1 + random.Int64N(int64(cmp.Or(w.Accounts, 10_000))),
			Amount:   1 + random.Int64N(10_000),
			Currency: "EUR",
			IssuedAt: "2026-01-02T15:04:05Z",
			Note:     text[random.IntN(offsets):][:size],
		}
		if w.Refusals && i%10 == 4 {
			c.Amount = -c.Amount
		}
		if w.HeldRow && i%100 == 4 {
			c.Account = heldAccount
		}
		credits[i] = c
	}
	return credits
}

// deliveries is the order of publishing. A copy follows its original by up to a twentieth of the
// run. The last credit has none, so its effect shows that every message has been delivered.
func (w work) deliveries(credits []credit) []credit {
	if !w.Duplicates {
		return credits
	}
	last := len(credits) - 1
	slots := make([][]credit, last)
	for i, c := range credits[:last] {
		later := min(i+rand.IntN(last/20+1), last-1)
		slots[i] = append(slots[i], c)
		slots[later] = append(slots[later], c)
	}
	return append(slices.Concat(slots...), credits[last])
}

func (w work) tenant(c credit) string { return fmt.Sprint("tenant-", c.Account%int64(w.Tenants)) }

// apply gives exec the statements of a job's effect, which are the same for every contender.
func (w work) apply(c credit, exec func(sql string, args ...any) error) error {
	insert := `INSERT INTO effects (key, account, amount) VALUES ($1, $2, $3)`
	if w.SlowInsert {
		insert = `INSERT INTO effects (key, account, amount) SELECT $1::text, $2::bigint, $3::bigint FROM pg_sleep(0.002)`
	}
	if err := exec(insert, c.Key, c.Account, c.Amount); err != nil || w.Accounts == 0 {
		return err
	}
	return exec(`UPDATE accounts SET balance = balance + $1 WHERE id = $2`, c.Amount, c.Account)
}

// schema makes the application's tables. Nothing in effects is unique, so a job that commits twice
// shows. The database stamps each row, in seconds since 1970.
func (w work) schema() []string {
	clock := `date_part('epoch', clock_timestamp())`
	if w.SQLite {
		clock = `unixepoch('subsec')`
	}
	return []string{
		`DROP TABLE IF EXISTS effects`,
		`DROP TABLE IF EXISTS accounts`,
		`CREATE TABLE effects (key text NOT NULL, account bigint NOT NULL, amount bigint NOT NULL CHECK (amount > 0),
			at double precision NOT NULL DEFAULT (` + clock + `))`,
		`CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL)`,
		fmt.Sprintf(`WITH RECURSIVE n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id < %d)
			INSERT INTO accounts SELECT id, 0 FROM n`, w.Accounts),
	}
}
