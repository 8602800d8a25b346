package servers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/child"
)

var postgresProduct = product{
	title: "PostgreSQL", program: "postgres", variable: "ONCEWARD_POSTGRES_BIN", cacheName: "postgresql",
	debianBin: "/usr/lib/postgresql/*/bin", debian: "postgresql", conda: "postgresql", dropsRoot: true,
	version: askVersion("postgres"),
}

var postgresConfig = []string{
	"listen_addresses = '" + loopback + "'",
	"unix_socket_directories = ''",
	"max_connections = 300",
	"fsync = on",
	"synchronous_commit = on",
	"full_page_writes = on",
	"dynamic_shared_memory_type = mmap", // the default leaves files in /dev/shm after SIGKILL
}

// PostgresOptions configures a server. The zero value is a fully durable one without TLS.
type PostgresOptions struct {
	// Dir is where the server's directory, with its data, is made; Close leaves Dir itself. The
	// default is the temporary directory. Under root, other users must be able to enter it.
	Dir string
	// TLS makes the server refuse connections without TLS, and URL verify its certificate.
	TLS bool
	// Config holds further lines for postgresql.conf, which override the defaults.
	Config []string
}

// Postgres is a private PostgreSQL server.
type Postgres struct {
	box      *sandbox
	install  installation
	options  PostgresOptions
	port     int
	password string
	server   *child.Process
}

// StartPostgres starts a new server and waits until it accepts connections. It runs the newest
// PostgreSQL found, or the one in the directory that ONCEWARD_POSTGRES_BIN names.
func StartPostgres(ctx context.Context, options PostgresOptions) (*Postgres, error) {
	install, err := postgresProduct.find(ctx)
	if err != nil {
		return nil, err
	}
	p := &Postgres{install: install, options: options, password: rand.Text()}
	if err := p.create(ctx, p.initialize); err != nil {
		return nil, err
	}
	return p, nil
}

// create makes the sandbox, has fill write the data directory, and starts the server.
func (p *Postgres) create(ctx context.Context, fill func(context.Context) error) (err error) {
	if p.port, err = freePort(); err != nil {
		return err
	}
	var owner *child.Account
	if os.Geteuid() == 0 {
		const nobody = 65534
		owner = &child.Account{UID: nobody, GID: nobody}
	}
	// On SIGQUIT PostgreSQL ends its backends and frees its shared memory at once.
	p.box, err = newSandbox(child.Options{
		Name: "postgres", Parent: cmp.Or(p.options.Dir, os.TempDir()), StopSignal: "QUIT", Owner: owner, Env: p.install.env,
	})
	if err != nil {
		return err
	}
	if err = fill(ctx); err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		return errors.Join(err, p.Close())
	}
	return nil
}

func (p *Postgres) initialize(ctx context.Context) error {
	passwordFile := p.box.Path("password")
	if err := p.box.Write(passwordFile, p.password); err != nil {
		return err
	}
	// --no-sync only spares initdb's own flush of the empty cluster.
	_, err := p.box.run(ctx, nil, p.install.program("initdb"), "--pgdata", p.DataDir(), "--username", username,
		"--pwfile", passwordFile, "--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	if err != nil {
		return err
	}
	defaults, err := os.ReadFile(p.dataFile("postgresql.conf"))
	if err != nil {
		return err
	}
	config, transport := slices.Concat([]string{string(defaults)}, postgresConfig), "host"
	if p.options.TLS {
		if err := p.box.writeCertificates(p.certificates()); err != nil {
			return err
		}
		config, transport = append(config, "ssl = on"), "hostssl"
	}
	access := fmt.Sprintf("%[1]s all all %[2]s/32 scram-sha-256\n%[1]s replication all %[2]s/32 scram-sha-256\n", transport, loopback)
	return errors.Join(
		p.box.Write(p.dataFile("postgresql.conf"), lines(config, p.options.Config)),
		p.box.Write(p.dataFile("pg_hba.conf"), access),
	)
}

// URL connects to the database "postgres" as a superuser. It holds the password.
func (p *Postgres) URL() string {
	query := url.Values{"sslmode": {"disable"}}
	if p.options.TLS {
		query = url.Values{"sslmode": {"verify-full"}, "sslrootcert": {p.certificates().CA}}
	}
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword(username, p.password),
		Host: address(p.port), Path: "/postgres", RawQuery: query.Encode(),
	}
	return u.String()
}

// Version is the server's version, such as "15.18".
func (p *Postgres) Version() string { return p.install.version }

// DataDir is the server's data directory.
func (p *Postgres) DataDir() string { return p.box.Path("data") }

func (p *Postgres) dataFile(name string) string { return p.box.Path("data", name) }

func (p *Postgres) certificates() Certificates { return certificatesIn(p.DataDir()) }

// Command prepares a client program of the server's own version, such as pg_dump or psql. Give it a
// URL among args.
func (p *Postgres) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.install.program(program), args...)
	cmd.Env = p.box.Env()
	return cmd
}

// Start starts a killed server on the same port and data, and waits until it has recovered.
func (p *Postgres) Start(ctx context.Context) (err error) {
	if p.server.Alive() {
		return errRunning
	}
	ready := func(ctx context.Context) error { return p.expect(ctx, "SELECT true") }
	p.server, err = p.box.serve(ctx, ready, nil, p.install.program("postgres"), "-D", p.DataDir(), "-p", strconv.Itoa(p.port))
	return err
}

// Kill sends SIGKILL to every process of the server and returns when all are dead.
func (p *Postgres) Kill() error {
	if !p.server.Alive() {
		return nil
	}
	lock, _ := os.ReadFile(p.dataFile("postmaster.pid"))
	if err := p.server.Kill(); err != nil {
		return err
	}
	// A System V segment outlives its processes. The lock file's seventh line has its key and id.
	if fields := strings.Split(string(lock), "\n"); len(fields) > 6 {
		var key, id int
		if _, err := fmt.Sscan(fields[6], &key, &id); err == nil {
			return removeSharedMemory(id)
		}
	}
	return nil
}

// Close stops the server and removes its files. Later calls do nothing.
func (p *Postgres) Close() error { return errors.Join(p.Kill(), p.box.Close()) }

// expect runs the statements on a new connection; the last must select true.
func (p *Postgres) expect(ctx context.Context, statements ...string) error {
	conn, err := pgx.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	last := len(statements) - 1
	for _, statement := range statements[:last] {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	var holds bool
	if err := conn.QueryRow(ctx, statements[last]).Scan(&holds); err != nil || holds {
		return err
	}
	return fmt.Errorf("not true: %s", statements[last])
}
