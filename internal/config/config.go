// Package config reads onceward.toml, with the flags and environment variables that override it.
package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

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
	Database      Database
	Namespace     string
	Brokers       []string
	BrokerTLS     *tls.Config
	Listen        string
	MaxPayload    int
	ShutdownGrace time.Duration
	Setup         []string
	// Handlers has each handler after the one that its OnFailure names.
	Handlers []Handler
}

// Database says where the jobs are kept.
type Database struct {
	Dialect sqltext.Dialect
	// Source is a SQLite file's path, or a PostgreSQL URL with its password.
	Source string
}

// Flags are the settings of the command line. An empty one is taken from the environment, and then
// from the file.
type Flags struct {
	File, Database, Broker, Listen string
}

// Load reads and checks the settings. The default file may be missing if a database is given.
func Load(flags Flags) (*Config, error) {
	flags = Flags{
		File:     cmp.Or(flags.File, os.Getenv("ONCEWARD_CONFIG")),
		Database: cmp.Or(flags.Database, os.Getenv("ONCEWARD_DATABASE")),
		Broker:   cmp.Or(flags.Broker, os.Getenv("ONCEWARD_BROKER")),
		Listen:   cmp.Or(flags.Listen, os.Getenv("ONCEWARD_LISTEN")),
	}
	file := cmp.Or(flags.File, DefaultFile)
	text, err := os.ReadFile(file)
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
	cfg := &Config{
		Namespace:     readNamespace(top.get("namespace")),
		BrokerTLS:     readTLS(top.get("broker_tls")),
		MaxPayload:    top.get("max_payload").size(largestPayload),
		ShutdownGrace: top.get("shutdown_grace").duration(),
		Setup:         each(top.get("setup"), value.literal),
		Handlers:      readHandlers(top.get("handlers")),
	}
	// An overridden key is not read, so the variables that it names need not be set.
	err = errors.Join(cfg.setDatabase(flags.Database, top.get("database")),
		cfg.setBrokers(flags.Broker, top.get("broker")), cfg.setListen(flags.Listen, top.get("listen")))
	if err = errors.Join(top.doc.finish(), err); err != nil {
		return nil, err
	}
	return cfg, nil
}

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
		return Database{sqltext.Postgres, source}, nil
	case notAFile.MatchString(source):
		return Database{}, errors.New("must be a postgres:// URL or the plain path of a SQLite file")
	}
	return Database{sqltext.SQLite, source}, nil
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
		c.Brokers = each(v, func(v value) string {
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

func (c *Config) setListen(override string, v value) error {
	if c.Listen = override; override == "" {
		c.Listen = cmp.Or(v.filled(), DefaultListen)
	}
	err := checkListen(c.Listen)
	if err != nil && override != "" {
		return fmt.Errorf("--listen or ONCEWARD_LISTEN: %w", err)
	} else if err != nil {
		v.fail("%w", err)
	}
	return nil
}

func checkListen(address string) error {
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return fmt.Errorf("%q is not a host and a port, such as %s", address, DefaultListen)
	}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("%q is not a loopback address, and the API has no access tokens to protect it: use 127.0.0.1:%s", address, port)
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

func readTLS(v value) *tls.Config {
	if !v.given() {
		return nil
	}
	t, cfg := v.table(), &tls.Config{}
	if ca := t.get("ca"); ca.given() {
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(readPEM(ca)) {
			ca.fail("the file holds no PEM certificate")
		}
	}
	if certificate, key := t.get("certificate"), t.get("key"); certificate.given() || key.given() {
		pair, err := tls.X509KeyPair(readPEM(certificate.required()), readPEM(key.required()))
		if err != nil && !v.doc.failed[key.Key] {
			certificate.fail("%w", err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return cfg
}

func readPEM(v value) []byte {
	path := v.path()
	if strings.Contains(path, "-----BEGIN") {
		v.fail("must be the path of a file, not its content")
	}
	content, err := os.ReadFile(path)
	if err != nil {
		v.fail("%w", err)
	}
	return trimMark(content)
}
