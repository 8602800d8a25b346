package lab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/onceward/onceward/internal/lab/worker"
	"github.com/onceward/onceward/internal/servers"
	"github.com/onceward/onceward/rabbitmq"
)

// A site is the servers that the runs share, and never break.
type site struct {
	Options
	postgres, broker shared

	mu                 sync.Mutex
	versions, settings map[string]string
}

// shared is a server's URL, or why there is none.
type shared struct {
	url, absence string
	close        func() error
}

func openSite(ctx context.Context, options Options, chosen []*Scenario) (*site, error) {
	s := &site{Options: options, versions: map[string]string{}, settings: map[string]string{}}
	if err := errors.Join(s.checkDatabase(ctx), s.checkBroker()); err != nil {
		return nil, err
	}
	var starting sync.WaitGroup
	var errs [2]error
	if s.Database == "" && slices.ContainsFunc(chosen, func(c *Scenario) bool { return c.runsOn(onPostgres) }) {
		fmt.Fprintln(s.Progress, "Starting a private PostgreSQL, if it is installed")
		starting.Go(func() { s.postgres, errs[0] = share(servers.StartPostgres(ctx, servers.PostgresOptions{})) })
	}
	if s.Broker == "" {
		starting.Go(func() { s.broker, errs[1] = share(servers.StartRabbitMQ(ctx, servers.RabbitMQOptions{})) })
		fmt.Fprintln(s.Progress, "Starting a private RabbitMQ, if it is installed")
	}
	starting.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

type server interface {
	URL() string
	Close() error
}

func share(started server, err error) (shared, error) {
	switch {
	case errors.Is(err, servers.ErrNotInstalled):
		return shared{absence: err.Error()}, nil
	case err != nil:
		return shared{}, err
	}
	return shared{url: started.URL(), close: started.Close}, nil
}

func (site *site) checkDatabase(ctx context.Context) (err error) {
	given := worker.Database{URL: site.Database, Namespace: namePrefix}
	switch {
	case given.URL == "":
		return nil
	case given.IsPostgres():
		site.postgres.url = given.URL
	case strings.ContainsAny(given.URL, ":="):
		return errors.New("--database must be a postgres:// URL or the path of a SQLite file")
	default:
		if site.Database, err = filepath.Abs(given.URL); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	db, err := given.Open(ctx)
	if err == nil {
		err = errors.Join(db.SQL.PingContext(ctx), db.Close())
	}
	if err != nil {
		return fmt.Errorf("--database: %w", err)
	}
	return nil
}

func (site *site) checkBroker() error {
	if site.broker.url = site.Broker; site.Broker == "" {
		return nil
	}
	urls := []string{site.Broker}
	_, err := rabbitmq.New(rabbitmq.Config{URLs: urls}) // its errors never quote the URL
	if err == nil {
		err = (&queues{urls: urls}).ping()
	}
	if err != nil {
		return fmt.Errorf("--broker: %w", err)
	}
	return nil
}

func (site *site) close() (err error) {
	for _, s := range []shared{site.postgres, site.broker} {
		if s.close != nil {
			err = errors.Join(err, s.close())
		}
	}
	return err
}

func (s *Scenario) runsOn(database databaseKind) bool {
	return s.databases == nil || slices.Contains(s.databases, database)
}

// plan lists the runs of the scenarios, those that cannot take place included.
func (site *site) plan(chosen []*Scenario) (runs []run) {
	for _, s := range chosen {
		first := len(runs)
		for _, database := range site.databasesFor(s) {
			for _, queue := range s.queues {
				if queue == whichever {
					if queue = quorum; site.broker.url == "" {
						queue = noBroker
					}
				}
				r := run{Scenario: s, variant: variant{database, queue}}
				r.obstacle = site.obstacle(r)
				runs = append(runs, r)
			}
		}
		if s.maxKills > 0 {
			shareKills(runs[first:], min(site.Trials, s.maxKills))
		}
	}
	return runs
}

// databasesFor keeps to the given database. A scenario for the other kind alone is listed as not run.
func (site *site) databasesFor(s *Scenario) []databaseKind {
	switch given := site.givenKind(); {
	case given != "" && s.runsOn(given):
		return []databaseKind{given}
	case s.databases != nil:
		return s.databases
	}
	return []databaseKind{onSQLite, onPostgres}
}

func (site *site) givenKind() databaseKind {
	switch site.Database {
	case "":
		return ""
	case site.postgres.url:
		return onPostgres
	}
	return onSQLite
}

func (site *site) obstacle(r run) string {
	switch {
	case site.Database != "" && r.database != site.givenKind():
		return "it needs another kind of database than --database names"
	case site.Database != "" && r.owns.database():
		return "the lab breaks only a database that it has started: run it without --database"
	case site.Broker != "" && r.owns.broker():
		return "the lab breaks only a broker that it has started: run it without --broker"
	case r.queue != noBroker && site.broker.url == "":
		return site.broker.absence
	case r.database == onPostgres:
		return site.postgres.absence
	}
	return ""
}

// shareKills deals out exactly this many kills among the runs that can take place.
func shareKills(runs []run, kills int) {
	var able []*run
	for i := range runs {
		if runs[i].obstacle == "" {
			able = append(able, &runs[i])
		}
	}
	for i, r := range able {
		if r.kills = (kills + len(able) - 1 - i) / len(able); r.kills == 0 {
			r.obstacle = "--trials leaves it no kill"
		}
	}
}

// learn keeps a version or a setting for the manifest.
func (site *site) learn(facts map[string]string, name, value string) {
	site.mu.Lock()
	defer site.mu.Unlock()
	facts[name] = value
}
