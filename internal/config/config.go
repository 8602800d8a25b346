// Package config reads onceward.toml, with the flags and environment variables that override it.
package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/onceward/onceward/access"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/sqltext"
)

const (
	// DefaultFile is read if no other is named.
	DefaultFile = "onceward.toml"
	// DefaultListen is the address of the HTTP server.
	DefaultListen = "127.0.0.1:8080"

	largestPayload = 128 << 20
)

// Config is the binary's settings. A zero number or duration stands for the library's default.
type Config struct {
	// Name is the file's absolute path, by which the database tells this program from others.
	Name          string
	Database      Database
	Namespace     string
	Brokers       []string
	BrokerTLS     *tls.Config
	Listen        string
	TLS           *tls.Config
	Guard         access.Guard
	NoMigrate     bool
	LogJSON       bool
	LogLevel      slog.Level
	MaxPayload    int
	ShutdownGrace time.Duration
	Setup         []string
	// Handlers has each handler after the one that its OnFailure names.
	Handlers []Handler
	// Excused are the mistakes that Flags.Offline let pass, in the order of the file.
	Excused []error
}

// Types lists the names of the handlers.
func (c *Config) Types() (names []string) {
	for _, h := range c.Handlers {
		names = append(names, h.Name)
	}
	return names
}

// Handler returns the handler of a job type, by its name or its former one, or nil.
func (c *Config) Handler(typ string) *Handler {
	for i, h := range c.Handlers {
		if typ != "" && (typ == h.Name || typ == h.Formerly) {
			return &c.Handlers[i]
		}
	}
	return nil
}

// Database says where the jobs are kept.
type Database struct {
	Dialect sqltext.Dialect
	// Source is a SQLite file's path, or a PostgreSQL URL with its password.
	Source string
	// Unprepared names no statement on PostgreSQL, which suits every pooler, unless the URL says otherwise.
	Unprepared bool
}

// Flags are the settings of the command line. An empty one is taken from the environment, and then
// from the file.
type Flags struct {
	File, Database, Broker, Listen string
	NoMigrate                      bool
	// Offline is for a caller that serves nothing, and may lack serve's secrets. Mistakes in the
	// settings that only serve uses go to Config.Excused, and their values are not to be trusted.
	Offline bool
}

// Load reads and checks the settings. The default file may be missing if a database is given.
func Load(flags Flags) (*Config, error) {
	flags.File = cmp.Or(flags.File, os.Getenv("ONCEWARD_CONFIG"))
	flags.Database = cmp.Or(flags.Database, os.Getenv("ONCEWARD_DATABASE"))
	flags.Broker = cmp.Or(flags.Broker, os.Getenv("ONCEWARD_BROKER"))
	flags.Listen = cmp.Or(flags.Listen, os.Getenv("ONCEWARD_LISTEN"))
	file := cmp.Or(flags.File, DefaultFile)
	text, err := ReadText(file)
	if flags.File == "" && errors.Is(err, fs.ErrNotExist) {
		if flags.Database == "" {
			return nil, fmt.Errorf("there is no %s here: name a config file with --config", DefaultFile)
		}
	} else if err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	top, err := parse(file, text)
	if err != nil {
		return nil, err
	}
	cfg, err := read(top, flags)
	if err != nil {
		return nil, err
	}
	cfg.Name, err = filepath.Abs(file)
	return cfg, err
}

func read(top *table, flags Flags) (*Config, error) {
	tokens := top.get("tokens")
	cfg := &Config{
		Namespace:     readNamespace(top.get("namespace")),
		BrokerTLS:     readBrokerTLS(top.get("broker_tls")),
		TLS:           readServerTLS(top.get("tls")),
		Guard:         readGuard(tokens, top.get("hosts")),
		NoMigrate:     top.get("no_migrate").boolean() || flags.NoMigrate,
		LogJSON:       top.get("log_format").choice("text", "json") == "json",
		LogLevel:      logLevels[top.get("log_level").choice("debug", "info", "warn", "error")],
		MaxPayload:    top.get("max_payload").size(largestPayload),
		ShutdownGrace: top.get("shutdown_grace").duration(),
		Setup:         top.get("setup").each(value.literal),
		Handlers:      readHandlers(top.get("handlers")),
	}
	// An overridden key is not read, so the variables that it names need not be set.
	badDatabase := cfg.setDatabase(flags.Database, top.get("database"))
	badBroker := cfg.setBrokers(flags.Broker, top.get("broker"))
	// Tokens that are listed and cannot be read are a mistake of their own.
	protected := len(tokens.each(value.given)) > 0 || flags.Offline && flags.Listen != ""
	badListen := cfg.setListen(flags.Listen, top.get("listen"), protected)

	var errs []error
	for _, m := range append(top.doc.finish(), mistake{key: "database", err: badDatabase}, mistake{key: "broker", err: badBroker}, mistake{key: "listen", err: badListen}) {
		if m.err == nil {
			continue
		}
		if !flags.Offline || m.unknown || neededOffline.MatchString(m.key) {
			errs = append(errs, m.err)
		} else if cfg.Excused = append(cfg.Excused, m.err); strings.HasPrefix(m.key, "broker") {
			cfg.Brokers = nil
		}
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	return cfg, nil
}

var (
	neededOffline = regexp.MustCompile(`^(database|namespace|max_payload|handlers(\.([\w-]+|".*")\.(formerly|schema|(compare|unrelated_to)(\[\d+\])?|keep_\w+))?)$`)
	logLevels     = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
)

func (c *Config) setDatabase(override string, v value) (err error) {
	if override != "" {
		if c.Database, err = parseDatabase(override); err != nil {
			return fmt.Errorf("--database or ONCEWARD_DATABASE: %w", err)
		}
		return nil
	}
	if !v.given() {
		return fmt.Errorf("%s names no database: set the key database, --database or ONCEWARD_DATABASE", v.File)
	}
	if c.Database, err = parseDatabase(v.filled()); err != nil {
		v.fail("%w", err)
	} else if c.Database.Dialect == sqltext.SQLite {
		c.Database.Source = v.resolve(c.Database.Source)
	}
	return nil
}

// notAFile matches other ways to name a database, which must not become a new, empty SQLite file.
var notAFile = regexp.MustCompile(`://|^(:memory:$|(file|sqlite3?|postgres|postgresql):)|(^|\s)(host|dbname|user|password)=`)

func parseDatabase(source string) (Database, error) {
	switch {
	case strings.HasPrefix(source, "postgres://"), strings.HasPrefix(source, "postgresql://"):
		return Database{Dialect: sqltext.Postgres, Source: source}, nil
	case notAFile.MatchString(source):
		return Database{}, errors.New("must be a postgres:// URL or the plain path of a SQLite file")
	}
	return Database{Dialect: sqltext.SQLite, Source: source}, nil
}

// nextURL finds the comma between two URLs, and not one in a password.
var nextURL = regexp.MustCompile(`,\s*(amqps?://)`)

func (c *Config) setBrokers(override string, v value) error {
	check := func(url string) error {
		if strings.HasPrefix(url, "amqps://") || strings.HasPrefix(url, "amqp://") && c.BrokerTLS == nil {
			return nil
		} else if c.BrokerTLS != nil {
			return errors.New("must be an amqps:// URL, since broker_tls is set")
		}
		return errors.New("must be an amqp:// or amqps:// URL")
	}
	if override == "" {
		c.Brokers = v.each(func(v value) string {
			url := v.text()
			if err := check(url); err != nil {
				v.fail("%w", err)
			}
			return url
		})
		return nil
	}
	c.Brokers = strings.Split(nextURL.ReplaceAllString(override, "\n$1"), "\n")
	for _, url := range c.Brokers {
		if err := check(url); err != nil {
			return fmt.Errorf("--broker or ONCEWARD_BROKER: %w", err)
		}
	}
	return nil
}

func readNamespace(v value) string {
	name := cmp.Or(v.filled(), engine.DefaultNamespace)
	if err := engine.CheckNamespace(name); err != nil {
		v.fail("%w", err)
	}
	return name
}
