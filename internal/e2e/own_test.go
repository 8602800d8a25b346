package e2e_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/servers"
	"github.com/onceward/onceward/internal/testenv"
)

// maxBody is the private broker's limit on a message.
const maxBody = 1 << 20

// TestOnOwnServers holds the tests that kill or alarm a server, or need one with settings of its own.
func TestOnOwnServers(t *testing.T) {
	t.Parallel()
	pg := testenv.OwnPostgresWith(t, servers.PostgresOptions{TLS: true})
	mq := testenv.OwnRabbitMQWith(t, servers.RabbitMQOptions{MutualTLS: true, Config: []string{fmt.Sprint("max_message_size = ", maxBody)}})
	t.Run("TLS", func(t *testing.T) { testTLS(t, newSite(t, newDatabase(t, pg), mq.URL()), mq) })
	t.Run("oversized event", func(t *testing.T) { testOversizedEvent(t, newSite(t, newDatabase(t, pg), mq.URL())) })
	// These two need one server each. With t.Parallel they would wait behind every other test.
	var both sync.WaitGroup
	both.Go(func() {
		t.Run("memory alarm", func(t *testing.T) { testMemoryAlarm(t, newSite(t, sqliteFile(t), mq.URL()), mq) })
	})
	t.Run("PostgreSQL down for ten seconds", func(t *testing.T) {
		s := newSite(t, newDatabase(t, pg), testenv.AMQP(t))
		rideOutOutage(t, s, func() func() {
			must(t, pg.Kill())
			return func() { must(t, pg.Start(t.Context())); s.reconnect() }
		})
	})
	both.Wait()
	t.Run("broker wiped and PostgreSQL crashed", func(t *testing.T) {
		testWipe(t, newSite(t, newDatabase(t, pg), mq.URL()), pg, mq)
	})
}

func newDatabase(t *testing.T, pg *servers.Postgres) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), pg.URL())
	must(t, err)
	defer conn.Close(t.Context())
	name := testenv.Name(t)
	_, err = conn.Exec(t.Context(), "CREATE DATABASE "+name)
	must(t, err)
	return strings.Replace(pg.URL(), "/postgres?", "/"+name+"?", 1)
}

// reconnect drops the test's own connections to a database that has restarted.
func (s *site) reconnect() {
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(2)
}

// The database refuses connections without TLS, and the broker's listener those without a certificate.
func testTLS(t *testing.T, s *site, mq *servers.RabbitMQ) {
	queue, events, certs := s.mq.queue(classic), s.mq.queue(classic), mq.Certificates()
	s.mq.send(queue, messages(0, 10)...)
	handlers := consumeCredits(queue) + publishCredits(events)

	s.broker = mq.TLSURL() + "?" + url.Values{"cacertfile": {certs.CA}}.Encode()
	anonymous := s.serve(s.config(handlers))
	testenv.Eventually(t, "the refusal to be logged", func() bool { return strings.Contains(anonymous.Output(), "cannot consume") })
	anonymous.terminate()
	s.wantLedger(0)

	s.broker += "&" + url.Values{"certfile": {certs.ClientCert}, "keyfile": {certs.ClientKey}}.Encode()
	srv := s.serve(s.config(handlers))
	srv.accept(operation(10))
	s.mq.take(events, 11)
	srv.terminate()
	s.wantSettled(11)
	for _, address := range []string{s.broker, s.database} {
		u, err := url.Parse(address)
		must(t, err)
		if password, _ := u.User.Password(); strings.Contains(anonymous.Output()+srv.Output(), password) {
			t.Errorf("the log holds the password of the %s URL", u.Scheme)
		}
	}
}

func testOversizedEvent(t *testing.T, s *site) {
	app, queue := s.app(), s.mq.queue(classic)
	events := numbered(queue, 201)
	events[100].Body = make([]byte, maxBody+1)
	s.publish(app, events...)
	s.run(app)
	s.await("{ns}outbox WHERE refusals > 1", 1)
	s.publish(app, numbered(queue, 10)...)
	s.awaitNone("{ns}outbox WHERE refusals = 0")
	s.wantCount("{ns}outbox", 1)
	s.wantCount(fmt.Sprintf("{ns}outbox WHERE length(body) = %d AND error LIKE '%%size%%'", maxBody+1), 1)
	equal(t, "good events", len(byMessageID(s.mq.takeAll(queue))), 210)
}

func testMemoryAlarm(t *testing.T, s *site, mq *servers.RabbitMQ) {
	const operations = 200
	queue, events := s.mq.queue(classic), s.mq.queue(classic)
	s.mq.send(queue, messages(1, operations)...)
	must(t, mq.SetMemoryAlarm(t.Context(), true))
	config := s.config(consumeCredits(queue) + publishCredits(events))
	srv := s.serve(config)
	srv.accept(operation(0))
	s.awaitLedger(operations)

	began := time.Now()
	srv.terminate() // the alarm stays on, so a shutdown that waits for the broker never ends
	t.Logf("exited %.1f s after SIGTERM", time.Since(began).Seconds())
	s.wantCount("{ns}outbox", operations)

	must(t, mq.SetMemoryAlarm(t.Context(), false))
	s.mq.wantEmpty(queue)
	s.serve(config)
	s.awaitNone("{ns}outbox")
	s.wantSettled(operations)
	equal(t, "distinct events", len(byMessageID(s.mq.takeAll(events))), operations)
}

func testWipe(t *testing.T, s *site, pg *servers.Postgres, mq *servers.RabbitMQ) {
	const jobs = 10_000
	f := s.fleet(2, creditSQL)
	s.mq.awaitConsumers(s.creditNotices(), 2)
	// The ledger is slow until the server restarts, so that most of the jobs are still to do at the crash.
	s.exec(`CREATE FUNCTION brake() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF NEW.amount % 10 = 0 AND pg_postmaster_start_time() = '` + s.texts(`SELECT pg_postmaster_start_time()::text`)[0] + `' THEN
			PERFORM pg_sleep(0.05);
		END IF;
		RETURN NEW; END $$`)
	s.exec(`CREATE TRIGGER brake BEFORE INSERT ON ledger FOR EACH ROW EXECUTE FUNCTION brake()`)
	s.submit("credit", 1, jobs)
	job := f.servers[0].accept(operation(0))
	s.awaitLedger(jobs / 20)

	before := s.count("ledger")
	must(t, pg.Kill())
	must(t, mq.Kill())
	must(t, mq.Wipe())
	equal(t, "status with the database down", f.servers[0].get(job).code, http.StatusServiceUnavailable)
	must(t, mq.Start(t.Context()))
	must(t, pg.Start(t.Context()))
	back := time.Now()
	s.reconnect()
	s.awaitLedger(jobs)
	t.Logf("%d of %d jobs were left at the crash, and were done %.1f s after the database's return", jobs-before, jobs, time.Since(back).Seconds())
	if before == jobs {
		t.Error("the crash did not fall mid-run")
	}
	s.wantSettled(jobs)
	s.mq.awaitConsumers(s.creditNotices(), 2)
	f.terminate()
}
