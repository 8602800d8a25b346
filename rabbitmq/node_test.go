package rabbitmq

import (
	"crypto/tls"
	"strings"
	"testing"
)

func TestBadURLsAreRefusedWithoutThePassword(t *testing.T) {
	for url, cause := range map[string]string{
		"":                                            "must have the form",
		"http://u:s3cret@host/":                       "must have the form",
		"u:s3cret@host":                               "must have the form",
		"amqp:u:s3cret@host":                          "must have the form",
		"amqp://u:s3cret%zz@host/":                    "percent-encoded",
		"amqp://u:s3cret/x@host/":                     "percent-encoded",
		"amqp://u:12/s3cret@host/":                    "percent-encoded",
		"amqp://u:#s3cret@host/":                      "percent-encoded",
		"amqp://u:s3cret x@host/":                     "percent-encoded",
		"amqp://u:s3cret@host:99999/":                 "must have the form",
		"amqp://u:s3cret@host/?heartbeat=x":           "heartbeat",
		"amqp://u:s3cret@host/?auth_mechanism=x":      "auth_mechanism",
		"amqp://u:s3cret@host/?cacertfile=ca.pem":     "use amqps://",
		"amqps://u:s3cret@host/?cacertfile=missing":   "no such file",
		"amqps://u:s3cret@host/?cacertfile=broker.go": "no PEM certificate",
		"amqps://u:s3cret@host/?certfile=broker.go":   "certfile and keyfile",
	} {
		_, err := New(Config{URLs: []string{"amqp://host", url}})
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "URL 2") ||
			strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q and no password", url, err, cause)
		}
	}
}

func TestConfigurationsThatCannotWorkAreRefused(t *testing.T) {
	for name, cfg := range map[string]Config{
		"no URL":            {},
		"TLS with amqp://x": {URLs: []string{"amqp://host"}, TLS: &tls.Config{MinVersion: tls.VersionTLS13}},
	} {
		if _, err := New(cfg); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestURLAsPastedFromAFile(t *testing.T) {
	n, err := parseNode(" amqps://u:p%2F%40@[::1]/a%40b\r\n", nil)
	must(t, err)
	if n.addr != "[::1]:5671" || n.uri.Password != "p/@" || n.uri.Vhost != "a@b" {
		t.Errorf("got %+v", n)
	}
}
