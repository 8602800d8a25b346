//go:build linux

package shipping

import (
	"net/http"
	"os"
	"testing"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/service/servetest"
)

const composeConfig = root + "/deploy/onceward.toml"

func TestTheComposeConfigHasNoDefaultToken(t *testing.T) {
	flags := config.Flags{File: composeConfig, Database: "jobs.db"}
	t.Setenv("OPS_TOKEN", token)
	_, err := config.Load(flags)
	must(t, err)
	t.Setenv("OPS_TOKEN", "")
	if _, err := config.Load(flags); err == nil {
		t.Error("it loads with an empty token")
	}
	must(t, os.Unsetenv("OPS_TOKEN"))
	if _, err := config.Load(flags); err == nil {
		t.Error("it loads with no token")
	}
}

func TestTheComposeConfigAnswersOnlyItsToken(t *testing.T) {
	t.Setenv("OPS_TOKEN", token)
	server := servetest.Start(t, servetest.Options{File: composeConfig, Database: servetest.SQLite(t), Roles: "api"})
	for given, want := range map[string]int{"": http.StatusUnauthorized, token: http.StatusAccepted} {
		server.Token = given
		if answer := server.Submit("credit", "payment-42", `{"account": 7, "amount": 100}`); answer.Code != want {
			t.Errorf("with the token %q: got %d %s, want %d", given, answer.Code, answer.Body, want)
		}
	}
}
