package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/testenv"
)

// builtBinary is built without the race detector, so that the big runs are quick.
var builtBinary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binaryDir, "onceward")
	if output, err := exec.Command("go", "build", "-o", path, "../../cmd/onceward").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the binary: %w\n%s", err, output)
	}
	return path, nil
})

// creditSQL is applyCredit as a declared handler.
const creditSQL = `
[[handlers.credit.sql]]
run = "INSERT INTO ledger (op, account, amount) VALUES (@job_key, @account, @amount)"

[[handlers.credit.sql]]
run  = "UPDATE accounts SET balance = balance + @amount WHERE id = @account"
rows = 1
`

func consumeCredits(queue string) string {
	return fmt.Sprintf("[handlers.credit.consume]\nqueue = %q\n", queue) + creditSQL
}

func publishCredits(queue string) string {
	return fmt.Sprintf("[[handlers.credit.publish]]\nexchange = \"\"\nrouting_key = %q\n", queue)
}

// config writes a config file for the site's database and broker.
func (s *site) config(rest string) string {
	s.t.Helper()
	text := fmt.Sprintf("database = %q\n", s.database)
	if s.broker != "" {
		text += fmt.Sprintf("broker = %q\n", s.broker)
	}
	path := filepath.Join(s.t.TempDir(), "onceward.toml")
	must(s.t, os.WriteFile(path, []byte(text+rest), 0o600))
	return path
}

// server is a process of `onceward serve`.
type server struct {
	*process
	url string
}

var (
	client    = &http.Client{Timeout: time.Minute}
	listening = regexp.MustCompile(`listening on (http://\S+)\n`)
)

// serve returns once the server answers.
func (s *site) serve(config string, args ...string) *server {
	s.t.Helper()
	srv := s.launch(config, args...)
	srv.awaitListening()
	return srv
}

func (s *site) launch(config string, args ...string) *server {
	s.t.Helper()
	binary, err := builtBinary()
	must(s.t, err)
	args = append([]string{"serve", "--config", config, "--listen", "127.0.0.1:0"}, args...)
	return &server{process: start(s.t, child.Command{Program: binary, Args: args})}
}

func (srv *server) awaitListening() {
	srv.t.Helper()
	testenv.Eventually(srv.t, "serve to listen", func() bool {
		if !srv.Alive() {
			srv.t.Fatalf("serve ended: %s", srv.Ending())
		}
		if found := listening.FindStringSubmatch(srv.Output()); found != nil {
			srv.url = found[1]
		}
		return srv.url != ""
	})
}

// answer is the HTTP status, and the job if there is one.
type answer struct {
	code     int
	ID       string `json:"id"`
	Status   any    `json:"status"` // a number in a problem document
	Attempts int    `json:"attempts"`
}

func (srv *server) request(method, path, key, body string) (a answer) {
	srv.t.Helper()
	req, err := http.NewRequestWithContext(srv.t.Context(), method, srv.url+path, strings.NewReader(body))
	must(srv.t, err)
	req.Header.Set("Idempotency-Key", key)
	resp, err := client.Do(req)
	must(srv.t, err)
	defer resp.Body.Close()
	if a.code = resp.StatusCode; strings.HasPrefix(path, "/api/") {
		must(srv.t, json.NewDecoder(resp.Body).Decode(&a))
	}
	return a
}

func (srv *server) get(path string) answer {
	srv.t.Helper()
	return srv.request(http.MethodGet, path, "", "")
}

// accept submits a new credit, and returns the path of its job.
func (srv *server) accept(c credit) string {
	srv.t.Helper()
	a := srv.request(http.MethodPost, "/api/v1/jobs", c.ID, `{"type":"credit","payload":`+c.json()+`}`)
	if a.code != http.StatusAccepted {
		srv.t.Fatalf("submitting %s: status %d", c.ID, a.code)
	}
	return "/api/v1/jobs/" + a.ID
}
