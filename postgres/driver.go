package postgres

import (
	"context"
	sqldriver "database/sql/driver"
	_ "embed"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/sqltext"
)

//go:embed migrations/001_create.sql
var create string

// driver implements engine.Driver for both kinds of pool.
type driver struct {
	borrow   func(context.Context) (*conn, error)
	writers  int
	unusable error

	expand  *strings.Replacer
	catalog map[engine.Op]statement
	// configure has the statement that follows BEGIN, by whether the commit is relaxed.
	configure map[bool]map[engine.Lock]string
	// reserved holds the heartbeat's connection between beats, or nil if there is none yet.
	reserved chan *conn
}

var unnested = regexp.MustCompile(`unnest\((\$\d+::\w+)\[\]\)`)

func newDriver(writers int, options []Option, borrow func(context.Context) (*conn, error)) *driver {
	name := engine.DefaultNamespace
	for _, o := range options {
		name = o.namespace
	}
	d := &driver{
		borrow: borrow, writers: writers, unusable: engine.CheckNamespace(name),
		catalog: map[engine.Op]statement{}, reserved: make(chan *conn, 1),
		expand: strings.NewReplacer("{ns}", `"`+name+`"`, "{name}", name,
			"{lock}", strconv.Itoa(int(crc32.ChecksumIEEE([]byte("onceward:"+name))>>1))),
	}
	d.reserved <- nil
	d.configure = map[bool]map[engine.Lock]string{false: {}, true: {}}
	for lock, sql := range locks {
		d.configure[false][lock] = d.expand.Replace(limits + durable + sql)
		d.configure[true][lock] = d.expand.Replace(limits + relaxed + sql)
	}
	for op, s := range catalog {
		if s.sql = d.expand.Replace(s.sql); strings.Contains(s.sql, "SELECT unnest(") && !s.pinned {
			s.single = unnested.ReplaceAllString(s.sql, "$1")
		}
		d.catalog[op] = s
	}
	return d
}

func (d *driver) Dialect() sqltext.Dialect { return sqltext.Postgres }
func (d *driver) Writers() int             { return d.writers }
func (d *driver) Migrations() []string     { return []string{d.expand.Replace(create)} }

func (d *driver) Acquire(ctx context.Context, use engine.Use) (engine.Conn, error) {
	if d.unusable != nil {
		return nil, d.unusable
	}
	if use == engine.Beat || use == engine.LastBeat {
		return d.reserve(ctx, use == engine.Beat)
	}
	c, err := d.borrow(ctx)
	if err != nil {
		return nil, err
	}
	c.driver = d
	return c, nil
}

func (d *driver) reserve(ctx context.Context, keep bool) (engine.Conn, error) {
	var c *conn
	select {
	case c = <-d.reserved:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c == nil {
		var err error
		if c, err = d.borrow(ctx); err != nil {
			d.reserved <- nil
			return nil, err
		}
		if c.driver = d; c.detach != nil {
			c.detach()
			c.giveBack = c.close
		}
	}
	return &reservedConn{c, keep}, nil
}

type reservedConn struct {
	*conn
	keep bool
}

func (r *reservedConn) Release() {
	if r.rollBack(); r.keep && !r.Broken() {
		r.driver.reserved <- r.conn
		return
	}
	r.giveBack()
	r.driver.reserved <- nil
}

var errRolledBack = errors.New("the transaction was rolled back, because one of its statements had failed")

func (d *driver) Classify(err error) engine.Fault {
	server, answered := errors.AsType[*pgconn.PgError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	switch {
	case answered && server.Code == "53300": // every connection is taken
		return engine.Contended
	case connecting:
		return engine.Down
	case answered:
		return classifyServer(server)
	}
	_, network := errors.AsType[net.Error](err)
	_, severed := errors.AsType[*severedError](err)
	switch {
	case severed, errors.Is(err, pgconn.ErrConnClosed), errors.Is(err, sqldriver.ErrBadConn):
		return engine.Lost
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, context.Canceled):
		return engine.Network
	}
	return engine.Refused
}

func classifyServer(err *pgconn.PgError) engine.Fault {
	switch class := err.Code[:min(2, len(err.Code))]; {
	case err.SeverityUnlocalized == "FATAL", err.SeverityUnlocalized == "PANIC", err.Severity == "FATAL":
		return engine.Lost
	case err.Code == "57014":
		return engine.Slow
	case err.Code == "55P03", err.Code == "40001", err.Code == "40P01":
		return engine.Contended
	case class == "53", class == "58", stale(err):
		return engine.Down
	}
	return engine.Refused
}

// stale reports an error that another connection would not meet: this one is to a server that has
// become read-only, or has a prepared statement that no longer fits.
func stale(err *pgconn.PgError) bool {
	return err.Code == "25006" || lostStatement(err) || err.Code == "0A000" && err.Routine == "RevalidateCachedQuery"
}

// lostStatement reports a session whose prepared statements are not those that were made on it.
func lostStatement(err *pgconn.PgError) bool { return err.Code == "26000" || err.Code == "42P05" }

// severedError is an error after which the connection was found closed.
type severedError struct{ error }

func (e *severedError) Unwrap() error { return e.error }
