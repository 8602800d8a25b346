package servers

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"

	"github.com/onceward/onceward/internal/child"
)

var pgBouncerProduct = product{
	title: "PgBouncer", program: "pgbouncer", variable: "ONCEWARD_PGBOUNCER_BIN", cacheName: "pgbouncer",
	debianBin: "/usr/sbin", debian: "pgbouncer", version: askVersion("pgbouncer"),
}

// PgBouncer is a private pooler in transaction mode. Whatever its version, it keeps no prepared statements.
type PgBouncer struct {
	box  *sandbox
	port int
}

// StartPgBouncer starts a pooler for all of p's databases, which lets in the given roles. It runs the
// newest PgBouncer found, or the one in the directory that ONCEWARD_PGBOUNCER_BIN names.
func (p *Postgres) StartPgBouncer(ctx context.Context, roles []*url.Userinfo) (*PgBouncer, error) {
	install, err := pgBouncerProduct.find(ctx)
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{}
	if b.port, err = freePort(); err != nil {
		return nil, err
	}
	if b.box, err = newSandbox(child.Options{Name: "pgbouncer", Env: install.env}); err != nil {
		return nil, err
	}
	var logins []string
	for _, role := range roles {
		password, _ := role.Password()
		logins = append(logins, fmt.Sprintf(`"%s" "%s"`, role.Username(), password))
	}
	config, users := b.box.Path("pgbouncer.ini"), b.box.Path("users.txt")
	err = errors.Join(b.box.Write(users, lines(logins)), b.box.Write(config, b.config(p, install.version, users)))
	if err == nil {
		_, err = b.box.serve(ctx, listening(b.port), nil, install.program("pgbouncer"), config)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *PgBouncer) config(p *Postgres, version, users string) string {
	config := []string{
		"[databases]",
		fmt.Sprintf("* = host=%s port=%d", loopback, p.port),
		"[pgbouncer]",
		"listen_addr = " + loopback,
		"listen_port = " + strconv.Itoa(b.port),
		"unix_socket_dir =",
		"auth_type = scram-sha-256",
		"auth_file = " + users,
		"pool_mode = transaction",
		"max_client_conn = 500",
		"server_round_robin = 1", // so that a client which counts on its session is soon found out
	}
	if !newer("1.21", version) {
		config = append(config, "max_prepared_statements = 0")
	}
	if os.Geteuid() == 0 {
		// It reads its files first, so unlike PostgreSQL it can run from root's cache directory.
		config = append(config, "user = nobody")
	}
	return lines(config)
}

// URL connects to a database through the pooler. It holds the role's password.
func (b *PgBouncer) URL(role *url.Userinfo, database string) string {
	u := url.URL{Scheme: "postgres", User: role, Host: address(b.port), Path: database, RawQuery: "sslmode=disable"}
	return u.String()
}

// Close stops the pooler and removes its files. Later calls do nothing.
func (b *PgBouncer) Close() error { return b.box.Close() }
