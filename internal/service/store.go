package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/sqltext"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/sqlite"
)

const (
	defaultPoolSize = 20
	connectWait     = 5 * time.Second
	closeWait       = 2 * time.Second
)

// Store is a database of either kind.
type Store struct {
	onceward.Store
	close func()
}

// openStore opens a SQLite file, or makes a PostgreSQL pool that has yet to connect.
func openStore(db config.Database, namespace string) (*Store, error) {
	if db.Dialect == sqltext.SQLite {
		store, err := sqlite.Open(db.Source, sqlite.Namespace(namespace))
		if err != nil {
			return nil, err
		}
		return &Store{store, func() { _ = store.Close() }}, nil // every commit is on disk already
	}
	settings, err := poolConfig(db)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), settings)
	if err != nil {
		return nil, err
	}
	return &Store{postgres.FromPool(pool, postgres.Namespace(namespace)), pool.Close}, nil
}

// Close closes the connections, but does not wait long for a database that is silent.
func (s *Store) Close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.close()
	}()
	select {
	case <-closed:
	case <-time.After(closeWait):
	}
}

func poolConfig(db config.Database) (*pgxpool.Config, error) {
	settings, err := pgxpool.ParseConfig(db.Source)
	if err != nil {
		// pgx hides the password only where it can find it, and a parser's error may quote a part.
		if _, malformed := url.Parse(db.Source); malformed != nil {
			return nil, errors.New("the database's URL is malformed: check its port, and percent-encode any of / ? # % @ in its password")
		}
		if parse, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parse.ConnString = "postgres://…"
		}
		return nil, fmt.Errorf("the database's URL: %w", err)
	}
	if !strings.Contains(db.Source, "pool_max_conns=") {
		settings.MaxConns = defaultPoolSize
	}
	conn := settings.ConnConfig
	if db.Unprepared && !strings.Contains(db.Source, "default_query_exec_mode=") {
		conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectWait)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "onceward")
	return settings, nil
}

// Passing reports whether a failure of Open may clear by itself. The engine rides out a refused
// login as it does an outage, but at the start that is far more likely a mistake in the config.
func Passing(err error) bool {
	server, answered := errors.AsType[*pgconn.PgError](err)
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting {
		// A pooler that keeps no prepared statements will not begin to.
		unprepared := answered && (server.Code == "26000" || server.Code == "42P05")
		return errors.Is(err, onceward.ErrUnavailable) && !unprepared
	}
	if answered {
		// The classes for connection trouble, a lack of resources, and a server that is starting or stopping.
		return slices.ContainsFunc([]string{"08", "53", "57"}, func(class string) bool { return strings.HasPrefix(server.Code, class) })
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, pgconn.ErrReadOnlyConnection) || errors.Is(err, pgconn.ErrStandbyConnection)
}
