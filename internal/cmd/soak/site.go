package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/servers"
)

//go:embed onceward.toml.tmpl
var configTemplate string

// dialect is the SQL that differs between the databases.
type dialect struct{ Name, Serial, Now, prefix, submit string }

var (
	onSQLite = dialect{
		Name: "sqlite", Serial: "integer", Now: "unixepoch()", prefix: "onceward_",
		submit: "INSERT INTO onceward_submit (type, key, payload) VALUES ($1, $2, $3)",
	}
	onPostgres = dialect{
		Name: "postgres", Serial: "bigserial", Now: "extract(epoch FROM clock_timestamp())", prefix: "onceward.",
		submit: "SELECT onceward.submit($1, $2, $3)",
	}
)

// site is one database and its two processes: the survivor, which is measured, and a peer that
// keeps being killed. They reach their servers through proxies, and the soak goes direct.
type site struct {
	dialect
	soak     *soak
	Receiver string

	box                    *child.Sandbox
	db                     *sql.DB
	database, walFiles     string
	toDatabase, toBroker   *faultnet.Proxy // toDatabase is nil for SQLite
	survivor               *child.Process
	survivorAddr, peerAddr string
	closers                []func()

	streams  []*stream
	producer producer
	hooks    receiver
	samples  []sample
	kills    int
}

func (s *site) open(ctx context.Context) (err error) {
	if s.box, err = child.NewSandbox(child.Options{Name: "soak"}); err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = s.box.Close() })
	if s.toBroker, err = faultnet.Start(s.soak.broker.URL()); err != nil {
		return err
	}
	hooks := httptest.NewServer(&s.hooks)
	s.closers = append(s.closers, s.toBroker.Close, hooks.Close, s.producer.hangUp)
	s.Receiver, s.producer.url, s.streams = hooks.URL, s.soak.broker.URL(), s.newStreams()
	if err := s.openDatabase(); err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = s.db.Close() })
	if err := s.writeConfig(); err != nil {
		return err
	}
	return s.startSurvivor(ctx)
}

func (s *site) openDatabase() (err error) {
	if s.dialect == onSQLite {
		s.database = s.box.Path("soak.db")
		s.walFiles = s.database + "-wal"
		// The soak's own connections never checkpoint, or they would hide a process that does not.
		s.db, err = sql.Open("sqlite", s.database+"?_txlock=immediate&_pragma=busy_timeout(15000)&_pragma=wal_autocheckpoint(0)")
		return err
	}
	if s.toDatabase, err = faultnet.Start(s.soak.postgres.URL()); err != nil {
		return err
	}
	s.closers = append(s.closers, s.toDatabase.Close)
	s.database, s.walFiles = s.toDatabase.URL(), filepath.Join(s.soak.postgres.DataDir(), "pg_wal", "0*")
	s.db, err = sql.Open("pgx", s.soak.postgres.URL())
	return err
}

func (s *site) writeConfig() error {
	var config strings.Builder
	if err := template.Must(template.New("").Parse(configTemplate)).Execute(&config, s); err != nil {
		return err
	}
	return s.box.Write(s.box.Path("onceward.toml"), config.String())
}

func (s *site) startSurvivor(ctx context.Context) (err error) {
	for _, address := range []*string{&s.survivorAddr, &s.peerAddr} {
		if *address, err = servers.FreeAddress(); err != nil {
			return err
		}
	}
	if s.survivor, err = s.serve(s.survivorAddr, "survivor"); err != nil {
		return err
	}
	return insist(ctx, func(ctx context.Context) error {
		if !s.survivor.Alive() {
			return fmt.Errorf("%w: serve ended with %s; see its log in %s", errWrong, s.survivor.Ending(), s.soak.out)
		}
		_, err := call(ctx, http.MethodGet, s.survivorAddr+"/readyz", "", nil)
		return err
	})
}

// serve replaces the log of the last process in that role.
func (s *site) serve(address, role string) (*child.Process, error) {
	logFile := filepath.Join(s.soak.out, s.Name+"-"+role+".log")
	return s.box.Start(child.Command{
		Program: "/bin/sh", Args: []string{"-c", `exec "$0" serve --listen "$1" >"$2" 2>&1`, s.soak.binary, address, logFile},
		Env: []string{"ONCEWARD_DATABASE=" + s.database, "ONCEWARD_BROKER=" + s.toBroker.URL()},
	})
}

// killPeers gives each peer between one and eleven seconds.
func (s *site) killPeers(p pacer) error {
	return p.every(0, func(n int) error {
		peer, err := s.serve(s.peerAddr, "peer")
		if err != nil {
			return err
		}
		life := time.Second + time.Duration(n)*3700*time.Millisecond%(10*time.Second)
		if err = pause(p.ctx, min(life, time.Until(p.end))); !peer.Alive() {
			return fmt.Errorf("%s: a peer ended by itself: %s", s.Name, peer.Ending())
		}
		s.kills++
		return errors.Join(err, peer.Kill())
	})
}

func (s *site) close() {
	for _, closer := range s.closers {
		closer()
	}
}
