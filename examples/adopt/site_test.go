//go:build linux || darwin

package adopt_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/examples/adopt"
	"github.com/onceward/onceward/internal/servers"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/postgres"
	"github.com/onceward/onceward/rabbitmq"
)

const queryMode = "&default_query_exec_mode=cache_describe"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is a PostgreSQL server with the team's two roles, behind PgBouncer.
type cluster struct {
	admin      *pgxpool.Pool
	pooler     *servers.PgBouncer
	owner, app *url.Userinfo
	// env finds psql and onceward.
	env []string
}

func startCluster(t *testing.T) *cluster {
	server, password, bin := testenv.OwnPostgres(t), rand.Text(), t.TempDir()
	c := &cluster{admin: connect(t, server.URL()), owner: url.UserPassword("owner", password), app: url.UserPassword("app", password)}
	must(c.admin.Exec(t.Context(), fmt.Sprintf("CREATE ROLE owner LOGIN PASSWORD '%s'; CREATE ROLE app LOGIN PASSWORD '%[1]s'", password)))
	c.pooler = testenv.PgBouncer(t, server, c.owner, c.app)

	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-w", "-o", bin, "./cmd/onceward")
	build.Dir = "../.."
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	psql := server.Command(t.Context(), "psql")
	c.env = slices.Concat(psql.Env, []string{"PATH=" + bin + ":" + filepath.Dir(psql.Path) + ":" + os.Getenv("PATH")})
	return c
}

func connect(t *testing.T, url string) *pgxpool.Pool {
	pool := must(pgxpool.New(t.Context(), url))
	t.Cleanup(pool.Close)
	return pool
}

// site is the service before the move: its tables, its topic exchange and its queue.
type site struct {
	*cluster
	t                *testing.T
	dir, name        string
	ownerURL, appURL string
	// Both pools go through PgBouncer.
	ownerPool, pool *pgxpool.Pool
	store           *postgres.PoolStore
	broker          *rabbitmq.Broker
	conn            *amqp.Connection
	channel         *amqp.Channel
	// published counts messages, and byHand those that the old consumer has acknowledged.
	published int64
	byHand    atomic.Int64
}

func (c *cluster) newSite(t *testing.T) *site {
	s := &site{cluster: c, t: t, dir: t.TempDir(), name: testenv.Name(t)}
	check(t, os.CopyFS(s.dir, os.DirFS(".")))
	must(c.admin.Exec(t.Context(), "CREATE DATABASE "+s.name+" OWNER owner"))
	s.ownerURL, s.appURL = c.pooler.URL(c.owner, s.name), c.pooler.URL(c.app, s.name)+queryMode
	s.ownerPool, s.pool = connect(t, s.ownerURL+queryMode), connect(t, s.appURL)
	s.store = postgres.FromPool(s.pool)
	must(s.ownerPool.Exec(t.Context(), string(must(os.ReadFile("schema.sql")))+"INSERT INTO accounts (id) VALUES (1), (2), (3), (4)"))

	s.broker = must(rabbitmq.New(rabbitmq.Config{URLs: []string{testenv.AMQP(t)}}))
	s.conn = must(amqp.Dial(testenv.AMQP(t)))
	s.channel = must(s.conn.Channel())
	t.Cleanup(func() {
		s.broker.Close()
		_, _ = s.channel.QueueDelete(s.name, false, false, false)
		_ = s.channel.ExchangeDelete(s.name, false, false)
		s.conn.Close()
	})
	check(t, s.channel.ExchangeDeclare(s.name, "topic", true, false, false, false, nil))
	must(s.channel.QueueDeclare(s.name, true, false, false, false, nil))
	check(t, s.channel.QueueBind(s.name, "payment.*", s.name, false, nil))
	return s
}

// shell runs a command in the site's folder, and returns its output if it exits as wanted.
func (s *site) shell(want int, command string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.WaitDelay = 10 * time.Second
	cmd.Dir, cmd.Env = s.dir, append([]string{"OWNER_URL=" + s.ownerURL, "APP_URL=" + s.appURL}, s.env...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != want {
		s.t.Errorf("%s: %v, want exit status %d:\n%s", command, err, want, out)
	}
	return string(out)
}

// publish sends the payments from first to last, each as several copies in a row. Each is worth 1.
func (s *site) publish(first, last, copies int) {
	for n := first; n <= last; n++ {
		message := amqp.Publishing{MessageId: fmt.Sprint("pay-", n), Body: fmt.Appendf(nil, `{"account": %d, "amount": 1}`, 1+n%4)}
		for range copies {
			check(s.t, s.channel.Publish(s.name, "payment.settled", false, false, message))
			s.published++
		}
	}
}

func (s *site) number(query string) (n int64) {
	s.t.Helper()
	check(s.t, s.ownerPool.QueryRow(s.t.Context(), query).Scan(&n))
	return n
}

func (s *site) credited() int64 { return s.number("SELECT sum(balance)::bigint FROM accounts") }

func (s *site) queue() amqp.Queue {
	return must(s.channel.QueueDeclarePassive(s.name, true, false, false, false, nil))
}

// subscribe runs a consumer from when the broker knows of it until stop, or the test's end.
func (s *site) subscribe(consume func(context.Context) error) (stop func()) {
	before := s.queue().Consumers
	consumers := func(n int) {
		testenv.Eventually(s.t, fmt.Sprint(n, " consumers"), func() bool { return s.queue().Consumers == n })
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := consume(ctx); err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(func() { cancel(); running.Wait() })
	consumers(before + 1)
	return func() {
		left := s.queue().Consumers - 1
		cancel()
		running.Wait()
		consumers(left)
	}
}

type countedAcks struct {
	amqp.Acknowledger
	count *atomic.Int64
}

func (c countedAcks) Ack(tag uint64, multiple bool) error {
	defer c.count.Add(1)
	return c.Acknowledger.Ack(tag, multiple)
}

func (s *site) runOld() (stop func()) {
	pool := connect(s.t, s.appURL+"&application_name=old")
	return s.subscribe(func(ctx context.Context) error {
		channel := must(s.conn.Channel())
		defer channel.Close()
		if err := channel.Qos(50, 0, false); err != nil {
			return err
		}
		deliveries, counted := must(channel.ConsumeWithContext(ctx, s.name, "", false, false, false, false, nil)), make(chan amqp.Delivery)
		go func() {
			defer close(counted)
			for delivery := range deliveries {
				delivery.Acknowledger = countedAcks{channel, &s.byHand}
				counted <- delivery
			}
		}()
		return adopt.ConsumeByHand(context.WithoutCancel(ctx), pool, counted)
	})
}

func (s *site) newConsumer(store onceward.Store, handler adopt.Handler) *onceward.App {
	app, err := adopt.NewConsumer(s.t.Context(), store, s.broker, s.name, s.name, handler)
	check(s.t, err)
	return app
}

// runNew runs an App, and deletes the queues that it declares for its types when the test ends.
func (s *site) runNew(app *onceward.App) (stop func()) {
	var installation string
	check(s.t, s.pool.QueryRow(s.t.Context(), "SELECT installation FROM onceward.meta").Scan(&installation))
	s.t.Cleanup(func() {
		for _, typ := range []string{"credit", "deposit"} {
			_, _ = s.channel.QueueDelete("onceward."+installation+"."+typ, false, false, false)
		}
	})
	return s.subscribe(func(ctx context.Context) error { return app.Run(ctx) })
}

// handled is how many messages have been dealt with, where an imported key counts as one. It is -1
// while a job is yet to finish.
func (s *site) handled(app *onceward.App) int64 {
	n := s.byHand.Load()
	for _, typ := range must(app.Stats(s.t.Context(), onceward.AllTenants)).Types {
		if typ.Pending+typ.Retrying > 0 {
			return -1
		}
		n += typ.Completed + typ.Failed + typ.Duplicates
	}
	return n
}

// deliver waits until the consumers have dealt with every message that send publishes.
func (s *site) deliver(app *onceward.App, send func()) {
	s.t.Helper()
	offset := s.handled(app) - s.published
	send()
	testenv.Eventually(s.t, "every message to be handled", func() bool { return s.handled(app) >= s.published+offset })
}
