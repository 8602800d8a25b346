package rabbitmq

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	defaultHeartbeat   = 10 * time.Second
	defaultDialTimeout = 5 * time.Second
)

// The parser's own errors quote the URL, password and all, so this one stands in for them.
var errMalformedURL = errors.New("it must have the form amqp[s]://user:password@host:port/vhost, " +
	"with reserved characters percent-encoded and whole numbers for heartbeat and connection_timeout")

// node is one member of the cluster, as its URL describes it.
type node struct {
	uri         amqp.URI
	addr        string
	baseTLS     *tls.Config
	sasl        []amqp.Authentication
	heartbeat   time.Duration
	dialTimeout time.Duration
}

func parseNode(raw string, baseTLS *tls.Config) (*node, error) {
	raw = strings.TrimSpace(raw)
	u, err := url.Parse(raw)
	if err != nil || u.Opaque != "" || splitsPassword(raw) {
		return nil, errMalformedURL
	}
	uri, err := amqp.ParseURI(raw)
	if err != nil || uri.Port < 1 || uri.Port > 65535 || uri.ConnectionTimeout < 0 {
		return nil, errMalformedURL
	}
	// ParseURI has checked this number, but does not export it.
	heartbeat, _ := strconv.Atoi(u.Query().Get("heartbeat"))
	n := &node{
		uri:         uri,
		addr:        net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)),
		baseTLS:     baseTLS,
		heartbeat:   cmp.Or(time.Duration(heartbeat)*time.Second, defaultHeartbeat),
		dialTimeout: cmp.Or(time.Duration(uri.ConnectionTimeout)*time.Millisecond, defaultDialTimeout),
	}
	if n.sasl, err = mechanisms(uri); err != nil {
		return nil, err
	}
	if _, err := n.tlsConfig(); err != nil {
		return nil, err
	}
	return n, nil
}

// splitsPassword reports an @ after the host. A password with a bare / ? or # parses that way, and
// its pieces would then appear in errors as the port and the virtual host.
func splitsPassword(raw string) bool {
	_, rest, _ := strings.Cut(raw, "://")
	end := strings.IndexAny(rest, "/?#")
	return end >= 0 && strings.Contains(rest[end:], "@")
}

func mechanisms(uri amqp.URI) ([]amqp.Authentication, error) {
	if len(uri.AuthMechanism) == 0 {
		return []amqp.Authentication{uri.PlainAuth()}, nil
	}
	var sasl []amqp.Authentication
	for _, name := range uri.AuthMechanism {
		switch strings.ToLower(name) {
		case "plain":
			sasl = append(sasl, uri.PlainAuth())
		case "amqplain":
			sasl = append(sasl, uri.AMQPlainAuth())
		case "external":
			sasl = append(sasl, &amqp.ExternalAuth{})
		default:
			return nil, fmt.Errorf("auth_mechanism %q is not plain, amqplain or external", name)
		}
	}
	return sasl, nil
}

// tlsConfig returns nil for a plain connection. It reads the URL's files on every call, so a
// renewed certificate takes effect at the next connection.
func (n *node) tlsConfig() (*tls.Config, error) {
	uri := n.uri
	if uri.Scheme != "amqps" {
		if n.baseTLS != nil || cmp.Or(uri.CACertFile, uri.CertFile, uri.KeyFile, uri.ServerName) != "" {
			return nil, errors.New("TLS is configured, but amqp:// would connect without it: use amqps://")
		}
		return nil, nil
	}
	cfg := cmp.Or(n.baseTLS, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
	cfg.ServerName = cmp.Or(uri.ServerName, cfg.ServerName, uri.Host)
	if uri.CACertFile != "" {
		pem, err := os.ReadFile(uri.CACertFile)
		if err != nil {
			return nil, fmt.Errorf("cacertfile: %w", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacertfile: %s holds no PEM certificate", uri.CACertFile)
		}
	}
	if uri.CertFile != "" || uri.KeyFile != "" {
		cert, err := tls.LoadX509KeyPair(uri.CertFile, uri.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile: %w", err)
		}
		cfg.Certificates, cfg.GetClientCertificate = []tls.Certificate{cert}, nil
	}
	return cfg, nil
}
