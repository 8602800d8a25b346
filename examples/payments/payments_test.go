//go:build unix

package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/service/servetest"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/sqlite"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_PAYMENTS") != "" {
		main()
		return
	}
	m.Run()
}

// shop is the program's folder and its provider.
type shop struct {
	t        *testing.T
	box      *child.Sandbox
	db       servetest.Database
	provider *provider
	api      string
	calls    atomic.Int64
	// While mute, the provider charges and never answers.
	mute atomic.Bool
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	box, err := child.NewSandbox(child.Options{Name: "payments", Env: []string{"RUN_PAYMENTS=1", "GORACE=atexit_sleep_ms=0"}})
	s := &shop{t: t, box: box, provider: newProvider()}
	s.must(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mute := s.mute.Load()
		s.provider.ServeHTTP(w, r) // the server holds so short an answer until this function returns
		if s.calls.Add(1); mute {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(func() { _ = box.Close(); server.Close() })
	s.api, s.db = server.URL, servetest.Database(box.Path("payments.db"))
	return s
}

func (s *shop) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shop) command(args ...string) child.Command {
	program, err := os.Executable()
	s.must(err)
	return child.Command{Program: program, Args: append([]string{"-api", s.api}, args...)}
}

func (s *shop) do(args ...string) {
	s.t.Helper()
	_, err := s.box.Run(s.t.Context(), s.command(args...))
	s.must(err)
}

func (s *shop) start() *child.Process {
	worker, err := s.box.Start(s.command("run"))
	s.must(err)
	return worker
}

// bill stores the invoices numbered from 0 until done says so, and returns how many there are.
func (s *shop) bill(done func(n int) bool) (n int) {
	b, err := openBilling(s.t.Context(), string(s.db), s.api)
	s.must(err)
	defer b.store.Close()
	for ; !done(n); n++ {
		s.must(b.bill(s.t.Context(), invoice{ID: fmt.Sprint("inv-", n), Customer: "ada", Cents: int64(100 + n)}))
	}
	return n
}

func (s *shop) await(query string, want int) {
	s.t.Helper()
	testenv.Eventually(s.t, query, func() bool { return s.db.Rows(s.t, query) == strconv.Itoa(want) })
}

// expectPaid waits for n paid invoices, and checks that their charges are all that the provider made.
func (s *shop) expectPaid(n int) {
	s.t.Helper()
	s.await("SELECT count(charge) FROM invoices", n)
	s.provider.mu.Lock()
	defer s.provider.mu.Unlock()
	var charged []string
	for _, c := range s.provider.charges {
		charged = append(charged, c.invoice.ID+"="+c.id)
	}
	slices.Sort(charged)
	s.db.Expect(s.t, "SELECT id || '=' || charge FROM invoices WHERE charge IS NOT NULL ORDER BY 1", strings.Join(charged, " "))
}

func TestAKillBetweenTheChargeAndTheCommitChargesOnce(t *testing.T) {
	s := newShop(t)
	s.do("bill", "inv-1", "ada", "1999")
	s.mute.Store(true)
	worker := s.start()
	testenv.Eventually(t, "the charge", func() bool { return s.calls.Load() == 1 })
	s.must(worker.Kill())
	s.db.Expect(t, "SELECT charge FROM invoices", "NULL")

	s.mute.Store(false)
	s.do("bill", "inv-2", "broke", "5")
	s.start()
	s.expectPaid(1)
	s.await("SELECT count(*) FROM onceward_jobs WHERE key = 'inv-2' AND status = 'failed'", 1)
	if calls := s.calls.Load(); calls != 3 {
		t.Errorf("the provider had %d calls, want two for one invoice and one for the other", calls)
	}
}

func TestARestoreRepeatsCallsAndNoCharge(t *testing.T) {
	s := newShop(t)
	s.bill(func(n int) bool { return n == 20 })
	worker := s.start()
	s.expectPaid(20)
	backup, err := s.box.Start(s.command("backup", "monday.db"))
	s.must(err)
	after := 0
	invoices := s.bill(func(int) bool {
		if !backup.Alive() {
			after++
		}
		return after > 40
	})
	if code, _ := backup.Wait(t.Context()); code != 0 {
		t.Fatal(backup.Output())
	}
	s.expectPaid(invoices)
	if _, err := sqlite.Restore(t.Context(), s.box.Path("monday.db"), string(s.db)); !errors.Is(err, sqlite.ErrInUse) {
		t.Fatalf("a restore under the running program gave %v", err)
	}

	s.must(worker.Kill())
	s.do("restore", "monday.db")
	s.db.Expect(t, "SELECT (SELECT count(charge) FROM invoices) - count(*) FROM onceward_jobs WHERE status = 'completed'", "0")
	remembered, err := strconv.Atoi(s.db.Rows(t, "SELECT count(charge) FROM invoices"))
	if s.must(err); remembered < 20 || remembered >= invoices {
		t.Fatalf("the backup has %d of %d charges", remembered, invoices)
	}

	s.calls.Store(0)
	s.start()
	s.bill(func(n int) bool { return n == invoices })
	s.expectPaid(invoices)
	if calls := int(s.calls.Load()); calls != invoices-remembered {
		t.Errorf("%d calls came after the restore, which forgot %d", calls, invoices-remembered)
	}
}
