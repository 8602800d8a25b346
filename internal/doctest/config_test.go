//go:build linux || darwin

package doctest

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/declared"
	"github.com/onceward/onceward/internal/service/servetest"
)

var (
	variable    = regexp.MustCompile(`\$\{\w+\}`)
	hasDatabase = regexp.MustCompile(`(?m)^database\s*=`)
)

// load reads a block as serve does before it connects to anything. Each variable holds a secret, and
// the certificates that the pages name are there.
func load(t *testing.T, code string) error {
	code = variable.ReplaceAllStringFunc(code, func(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name))) })
	if !hasDatabase.MatchString(code) {
		code = "database = 'jobs.db'\n" + code
	}
	certificate, key := keyPair(t)
	cfg, err := config.Load(config.Flags{File: servetest.File(t, code,
		"ca.pem", certificate, "server.pem", certificate, "server.key", key, "client.pem", certificate, "client.key", key)})
	if err == nil {
		_, err = declared.Compile(cfg)
	}
	return err
}

func keyPair(t *testing.T) (certificate, key string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}
