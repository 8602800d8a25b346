package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/service/servetest"
)

func TestServePrintsACurlLineThatWorksAndFlushesItsTrace(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	exported := make(chan string, 16)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exported <- r.URL.Path + string(body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000") // so that only the exit sends them
	dir := t.TempDir()
	for _, name := range []string{"onceward.toml", "credit.schema.json"} {
		content, err := os.ReadFile("../../examples/ledger/" + name)
		if name == "onceward.toml" {
			content = append([]byte("log_format = 'json'\n"), content...)
		}
		if err == nil {
			err = os.WriteFile(dir+"/"+name, content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	cmd, ended := serveCommand(), make(chan error, 1)
	cmd.SetArgs([]string{"--config", dir + "/onceward.toml", "--listen", "127.0.0.1:0"})
	cmd.SetOut(out)
	var logged strings.Builder
	cmd.SetErr(&logged)
	go func() {
		defer out.Close()
		ended <- cmd.ExecuteContext(ctx)
	}()
	lines := bufio.NewScanner(printed)
	for lines.Scan() && !strings.Contains(lines.Text(), "curl") {
		t.Log(lines.Text())
	}
	answer, err := exec.CommandContext(ctx, "sh", "-c", lines.Text()+" --noproxy '*'").Output()
	servetest.Contains(t, fmt.Sprint(string(answer), err), `"type":"credit"`, `"payload":{"account":7,"amount":100}`)
	servetest.Client{T: t, URL: strings.TrimSuffix(strings.Fields(lines.Text())[1], "/api/v1/jobs")}.Await("status=completed", nil)
	if stop(); <-ended != nil {
		t.Error("serve did not end cleanly")
	}
	servetest.Database(dir+"/ledger.db").Expect(t, "SELECT balance FROM accounts WHERE id = 7", "100")
	servetest.Contains(t, logged.String(), `"level":"INFO","msg":"ready"`)
	collector.Close()
	close(exported)
	servetest.Contains(t, <-exported, "/v1/traces", "service.name", "POST /api/v1/jobs", "process credit")
}

func TestServeRefusesAnUnknownRole(t *testing.T) {
	t.Setenv("ONCEWARD_ROLES", "api,wroker")
	cmd := serveCommand()
	cmd.SetArgs([]string{})
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	servetest.Contains(t, fmt.Sprint(cmd.Execute()), `unknown role "wroker"`)
}
