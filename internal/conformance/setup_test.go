package conformance_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
)

func TestEightRacingStartsMigrateOnce(t *testing.T) {
	each(t, func(w *world) {
		address, namespace := filepath.Join(w.TempDir(), "empty.db"), testenv.Name(w)
		if w.postgres() {
			address = w.address
			w.Cleanup(func() { _, err := w.db.Exec("DROP SCHEMA " + namespace + " CASCADE"); w.must(err) })
		}
		empty := *w
		empty.address = address
		setup := []string{"CREATE TABLE IF NOT EXISTS starts (n int)", "INSERT INTO starts VALUES (1)"}
		apps := make([]*process, 8)
		race(len(apps), func(i int) {
			var err error
			apps[i], err = empty.tryOpen(settings{namespace: namespace, conns: 1, Setup: setup})
			w.wantError(err, nil)
		})
		if w.Failed() {
			return
		}
		var installations, starts int
		w.must(apps[0].read(w.ctx, "SELECT count(*), (SELECT count(*) FROM starts) FROM "+namespace+w.pick("_", ".")+"meta").Scan(&installations, &starts))
		w.equal("installations and starts", []int{installations, starts}, []int{1, 8})
	})
}

func TestAFailedSetupLeavesNothingBehind(t *testing.T) {
	each(t, func(w *world) {
		w = w.unmigrated()
		_, err := w.tryOpen(settings{Setup: []string{"INSERT INTO effects VALUES ('setup', 1)", "CREATE NONSENSE"}})
		w.mentions(err, "setup statement 2")
		w.wantEffects()
		w.must(w.open().Ping(w.ctx))
	})
}

func TestANewerSchemaIsRefused(t *testing.T) {
	each(t, func(w *world) {
		w.open()
		w.exec("UPDATE " + w.table("meta") + " SET version = version + 1")
		_, err := w.tryOpen(settings{})
		w.mentions(err, "upgrade the program")
	})
}

func TestNamespacesShareNothing(t *testing.T) {
	each(t, func(w *world) {
		other := testenv.Name(w)
		if w.postgres() {
			w.schema(other)
		}
		for name, p := range map[string]*process{"one": w.open(), "other": w.open(settings{namespace: other})} {
			credits := p.handle("credit", signed(name, nil))
			p.start()
			r, err := credits.Submit(w.ctx, "a", credit{len(name)})
			w.must(err)
			p.completes(r.ID)
		}
		w.wantEffects("a by one", "a by other")
		for _, bad := range []string{"Upper", "a-b", `a"; --`, "1a", strings.Repeat("a", 41)} {
			_, err := w.tryOpen(settings{namespace: bad})
			w.mentions(err, "cannot be a namespace")
		}
	})
}

func TestUnsafeServerDefaultsAreOverridden(t *testing.T) {
	eachPostgres(t, func(w *world) {
		const current = "current_setting('synchronous_commit') || ' ' || current_setting('transaction_isolation')"
		p := w.open(settings{parameters: map[string]string{"synchronous_commit": "off", "default_transaction_isolation": "serializable"}})
		w.exec("ALTER TABLE jobs ADD COLUMN mode text DEFAULT " + current)
		credits := p.handle("credit", func(ctx context.Context, j *job) (err error) {
			if j.Queue("INSERT INTO effects VALUES (" + current + ", 0)"); j.Key == "live" {
				_, err = p.live(ctx)
			}
			return err
		})
		p.start()
		p.completes(credits.submit("queued"), credits.submit("live"))
		w.wantEffects("on read committed", "on read committed")
		w.equal("submissions", w.texts("SELECT DISTINCT mode FROM jobs"), []string{"on read committed"})
		var pools string
		w.must(p.read(w.ctx, "SELECT "+current).Scan(&pools))
		w.equal("the pool's own", pools, "off serializable")
	})
}

func TestEveryQueryMode(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			eachPostgres(t, func(w *world) {
				p := w.open(settings{conns: 1, parameters: map[string]string{"default_query_exec_mode": mode}})
				w.exec("CREATE TABLE kept (raw bytea, at timestamptz, ids bigint[], absent text)")
				at := time.Date(2030, 1, 2, 3, 4, 5, 6000, time.FixedZone("", 3600))
				p.play(map[string]scenario{
					"values":  {handler: statement("INSERT INTO kept VALUES ($1, $2, $3, $4)", []byte{0, 0xff}, at, []int64{1, 2}, nil)},
					"refused": {statement("UPDATE accounts SET balance = $1", -1), "check constraint"},
					"syntax":  {statement("UPDATE"), "syntax"},
					"live":    {handler: p.inside(func(tx *transaction, _ *job) error { return tx.exec("SELECT $1::int", 1) })},
				})
				w.equal("values", w.number(`SELECT count(*) FROM kept WHERE raw = '\x00ff' AND at = $1 AND ids = '{1,2}' AND absent IS NULL`, at), 1)

				client := w.open(settings{parameters: map[string]string{"default_query_exec_mode": mode}})
				tx := client.transaction()
				receipts, _ := client.handle("credit", apply).SubmitTx(w.ctx, tx.joined, append(items(`{"new",\`, "values"), item{Key: "live"})...)
				w.equal("answers", answers(receipts), "new repeat conflict")
				w.must(client.PublishTx(w.ctx, tx.joined, onceward.Event{Exchange: "events", Body: []byte{0}}))
				w.must(tx.rollback())
				if mode != "cache_statement" {
					var prepared int
					w.must(p.read(w.ctx, "SELECT count(*) FROM pg_prepared_statements").Scan(&prepared))
					w.equal("named statements", prepared, 0)
				}
			})
		})
	}
}

func TestTimeZonesChangeNoInstant(t *testing.T) {
	each(t, func(w *world) {
		east := w.open(settings{parameters: map[string]string{"timezone": "Pacific/Kiritimati", "datestyle": "ISO,DMY"}})
		west := w.open(settings{parameters: map[string]string{"timezone": "Pacific/Pago_Pago"}})
		credits := east.handle("credit", apply)
		west.handle("credit", apply)
		hence := time.Now().Add(time.Hour).Truncate(time.Microsecond)
		tx := east.transaction()
		receipts, err := credits.SubmitTx(w.ctx, tx.joined,
			item{Key: "due", RunAt: time.Now().In(time.FixedZone("", 14*3600))}, item{Key: "hence", RunAt: hence.In(time.FixedZone("", -11*3600))})
		w.must(err)
		w.must(tx.commit())
		west.start()
		east.completes(receipts[0].ID)
		w.equal("time to run", west.get(receipts[1].ID).RunAt, hence.UTC())
		w.equal("records", east.list(onceward.Filter{}), west.list(onceward.Filter{}))
		w.wantEffects("due")
	})
}

func TestADumpRestoredIntoANewClusterCarriesOn(t *testing.T) {
	on(t, func(w *world) {
		server := testenv.OwnPostgres(w)
		p := w.open(settings{Rig: silent})
		release := w.latch()
		defer release.open()
		credits := p.handle("credit", then(queueing(func(j *job) {
			if j.Key == "running" {
				release.pass()
			}
		})))
		ids := credits.submitAll("done", "running")
		p.start()
		p.completes(ids[0])
		w.eventually("the handlers", func() bool { return credits.runs.total() == 2 })
		p.interrupt()
		ids = append(ids, credits.submit("pending"))

		dump, err := server.Command(w.ctx, "pg_dump", "--no-owner", "--schema", w.namespace, os.Getenv(testenv.PostgresVariable)).Output()
		w.must(err)
		restore := server.Command(w.ctx, "psql", "--set", "ON_ERROR_STOP=1", server.URL())
		restore.Stdin = bytes.NewReader(dump)
		if out, err := restore.CombinedOutput(); err != nil {
			w.Fatalf("%v: %s", err, out)
		}

		restored := worldAt(w.T, w.backend, server.URL(), w.namespace)
		q := restored.open(settings{Rig: quick})
		receipts, _ := q.handle("credit", apply).SubmitAll(w.ctx, append(items("done", "new"), item{Key: "done"})...)
		w.equal("answers", answers(receipts), "repeat new conflict")
		q.start()
		q.completes(append(ids, receipts[1].ID)...)
		restored.wantEffects("done", "running", "pending", "new")
	}, onPool)
}

func TestAPostgresProgramLinksNothingElse(t *testing.T) {
	t.Parallel()
	const module = "github.com/onceward/onceward"
	for packages, banned := range map[string][]string{
		module:                              {"jackc/", "modernc.org", "amqp", "spf13/", "toml"},
		module + " " + module + "/postgres": {"modernc.org", "sqlite", "amqp", "rabbitmq", "spf13/", "toml"},
	} {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...).CombinedOutput()
		if err != nil || !bytes.Contains(out, []byte(module+"/internal/engine")) {
			t.Fatalf("go list: %v: %s", err, out)
		}
		for _, name := range banned {
			if bytes.Contains(out, []byte(name)) {
				t.Errorf("%s depends on %s", packages, name)
			}
		}
	}
}
