package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/access"
)

func (c *Config) setListen(override string, v value, protected bool) error {
	if c.Listen = override; override == "" {
		c.Listen = cmp.Or(v.filled(), DefaultListen)
	}
	err := checkListen(c.Listen, protected)
	if err != nil && override != "" {
		return fmt.Errorf("--listen or ONCEWARD_LISTEN: %w", err)
	} else if err != nil {
		v.fail("%w", err)
	}
	return nil
}

func checkListen(address string, protected bool) error {
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return fmt.Errorf("%q is not a host and a port, such as %s", address, DefaultListen)
	}
	if !protected && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("%q is not a loopback address, so it needs access tokens: add [[tokens]] to the config, or use 127.0.0.1:%s", address, port)
	}
	return nil
}

func readGuard(tokens, hosts value) access.Guard {
	names, list := hosts.each(value.filled), tokens.each(readToken)
	if _, err := access.New(nil, names); err != nil {
		hosts.fail("%w", err)
		return access.Guard{}
	}
	// What is left to find is a secret that two tokens share.
	guard, err := access.New(list, names)
	if err != nil && !slices.Contains(list, access.Token{}) {
		tokens.fail("%w", err)
	}
	return guard
}

// readToken gives the zero Token for one with a mistake.
func readToken(v value) access.Token {
	t := v.table()
	secret, role := t.get("secret").required(), t.get("role").required()
	token := access.Token{
		Secret: access.Secret(secret.text()),
		// An empty variable must not turn a tenant's token into one that sees what all tenants share.
		Tenant: t.get("tenant").filled(),
		Role:   access.Role(role.choice(string(access.Submit), string(access.Operate))),
	}
	if secret.failed() || role.failed() {
		return access.Token{}
	}
	if _, err := access.New([]access.Token{token}, nil); err != nil {
		v.fail("%w", cmp.Or(errors.Unwrap(err), err))
		return access.Token{}
	}
	return token
}

func readBrokerTLS(v value) *tls.Config {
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
		cfg.Certificates = readPair(certificate, key)
	}
	return cfg
}

func readServerTLS(v value) *tls.Config {
	if !v.given() {
		return nil
	}
	t := v.table()
	return &tls.Config{Certificates: readPair(t.get("certificate"), t.get("key"))}
}

func readPair(certificate, key value) []tls.Certificate {
	pair, err := tls.X509KeyPair(readPEM(certificate.required()), readPEM(key.required()))
	if err != nil && !key.failed() {
		certificate.fail("%w", err)
	}
	return []tls.Certificate{pair}
}

func readPEM(v value) []byte {
	path := v.path()
	if strings.Contains(path, "-----BEGIN") {
		v.fail("must be the path of a file, not its content")
	}
	content, err := ReadText(path)
	if err != nil {
		v.fail("%w", err)
	}
	return content
}
