package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/service/servetest"
)

func TestServePrintsACurlLineThatWorks(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	dir := t.TempDir()
	for _, name := range []string{"onceward.toml", "credit.schema.json"} {
		content, err := os.ReadFile("../../examples/ledger/" + name)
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
	cmd.SetErr(t.Output())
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
}

func TestServeRefusesAnUnknownRole(t *testing.T) {
	t.Setenv("ONCEWARD_ROLES", "api,wroker")
	cmd := serveCommand()
	cmd.SetArgs([]string{})
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	servetest.Contains(t, fmt.Sprint(cmd.Execute()), `unknown role "wroker"`)
}
