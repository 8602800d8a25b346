package rabbitmq

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/servers"
	"github.com/onceward/onceward/internal/testenv"
)

const ownMaxBody = 1 << 20

// These share one private broker, in turn, because starting it is slow.
func TestOnOwnBroker(t *testing.T) {
	t.Parallel()
	server := testenv.OwnRabbitMQWith(t, servers.RabbitMQOptions{MutualTLS: true, Config: []string{
		fmt.Sprint("max_message_size = ", ownMaxBody),
		// A certificate is verified if it is offered, and EXTERNAL works only then.
		"ssl_options.fail_if_no_peer_cert = false",
		"auth_mechanisms.1 = PLAIN",
		"auth_mechanisms.2 = EXTERNAL",
		"ssl_cert_login_from = common_name",
	}})
	for _, test := range []struct {
		name string
		run  func(*testing.T, *servers.RabbitMQ)
	}{
		{"TLS", testTLS},
		{"oversized body", testOversizedBody},
		{"refused permission", testRefusedPermission},
		{"queue that never confirms", testStuckQueue},
		{"memory alarm", testMemoryAlarm},
		{"restart", testRestart},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, server) })
	}
}

func ctl(t *testing.T, server *servers.RabbitMQ, args ...string) {
	t.Helper()
	_, err := server.Ctl(t.Context(), args...)
	must(t, err)
}

func testTLS(t *testing.T, server *servers.RabbitMQ) {
	ctl(t, server, "eval", "rabbit:start_apps([rabbitmq_auth_mechanism_ssl]).")
	p, certs := newPeer(t, server.URL()), server.Certificates()
	mutual, err := certs.ClientConfig()
	must(t, err)
	u, err := url.Parse(server.TLSURL())
	must(t, err)
	trust := "cacertfile=" + url.QueryEscape(certs.CA)
	identity := "certfile=" + url.QueryEscape(certs.ClientCert) + "&keyfile=" + url.QueryEscape(certs.ClientKey)
	external := "amqps://" + u.Host + "/?auth_mechanism=external"

	for _, cfg := range []Config{
		{URLs: []string{server.TLSURL() + "?" + trust}},
		{URLs: []string{external + "&" + trust + "&" + identity}},
		{URLs: []string{external}, TLS: mutual},
	} {
		c, queue := newClientWith(t, cfg), p.queue(nil)
		c.expect(eventsFor(queue, 1), nil)
		in := c.consume(queue)
		in.fresh(0).Ack()
		in.stop()
	}
	for cause, url := range map[string]string{
		"certificate signed by unknown authority": server.TLSURL(),
		"not other.invalid":                       server.TLSURL() + "?" + trust + "&server_name_indication=other.invalid",
		"SASL":                                    "amqps://" + u.Host + "/?auth_mechanism=amqplain&" + trust,
	} {
		if err := newClient(t, url).Publish(t.Context(), eventsFor("unused", 1))[0]; err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func testOversizedBody(t *testing.T, server *servers.RabbitMQ) {
	p := newPeer(t, server.URL())
	queue := p.queue(amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum})
	events, verdicts := eventsFor(queue, 50), map[int]error{20: engine.ErrRefused, 49: engine.ErrRefused}
	events[10].Body = make([]byte, ownMaxBody)
	events[20].Body, events[49].Body = make([]byte, ownMaxBody+1), make([]byte, 20*ownMaxBody)
	if err := newClient(t, server.URL()).expect(events, verdicts)[20]; !strings.Contains(err.Error(), "size") {
		t.Errorf("the broker's reason is missing: %v", err)
	}
	wantOnce(t, p, queue, events, verdicts)
}

func testRefusedPermission(t *testing.T, server *servers.RabbitMQ) {
	p := newPeer(t, server.URL())
	queue, exchange := p.queue(nil), p.exchange(p.name(), amqp.ExchangeTopic)
	must(t, p.ch.QueueBind(queue, "#", exchange, false, nil))
	uri, err := amqp.ParseURI(server.URL())
	must(t, err)
	ctl(t, server, "set_topic_permissions", uri.Username, exchange, "^allowed$", ".*")
	events, verdicts := eventsFor("allowed", 30), map[int]error{}
	for i := range events {
		events[i].Exchange = exchange
		if i%10 == 5 {
			events[i].RoutingKey, verdicts[i] = "forbidden", engine.ErrRefused
		}
	}
	if err := newClient(t, server.URL()).expect(events, verdicts)[5]; !strings.Contains(err.Error(), "ACCESS_REFUSED") {
		t.Errorf("the broker's reason is missing: %v", err)
	}
	arrived := map[string]bool{}
	for _, d := range p.drain(queue) {
		arrived[d.MessageId] = true
	}
	if len(arrived) != len(events)-len(verdicts) {
		t.Errorf("%d events arrived", len(arrived))
	}
}

func testStuckQueue(t *testing.T, server *servers.RabbitMQ) {
	p := newPeer(t, server.URL())
	queue, stuck := p.queue(nil), testenv.Name(t)
	_, err := p.ch.QueueDeclare(stuck, true, false, false, false, nil)
	must(t, err)
	ctl(t, server, "eval", fmt.Sprintf(`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<%q>>)),
		sys:suspend(amqqueue:get_pid(Q)).`, stuck))
	events, verdicts := eventsFor(queue, 5), map[int]error{0: errUnconfirmed}
	events[0].RoutingKey = stuck
	c := newClient(t, server.URL())
	c.patience = confirmPatience
	c.expect(events, verdicts)
	wantOnce(t, p, queue, events, verdicts)
}

func testMemoryAlarm(t *testing.T, server *servers.RabbitMQ) {
	p := newPeer(t, server.URL())
	c, queue, backlog := newClient(t, server.URL()), p.queue(nil), p.queue(nil)
	observer := newPeer(t, server.URL())
	c.expect(eventsFor(backlog, 100), nil)
	must(t, server.SetMemoryAlarm(t.Context(), true))

	wantDeadline(t, c, bulk(queue))
	wantDeadline(t, c, eventsFor(queue, 1))
	in := c.consume(backlog)
	for i := range 100 {
		in.fresh(i).Ack()
	}
	in.stop()
	if left := observer.drain(backlog); len(left) > 0 {
		t.Errorf("%d acknowledgements were lost", len(left))
	}

	other, blocked := newClient(t, server.URL()), make(chan []error, 1)
	go func() { blocked <- other.Publish(t.Context(), bulk(queue)) }()
	testenv.Eventually(t, "the call to begin", func() bool { return len(other.turns) > 0 })
	var results []error
	within(t, "Close", func() {
		_ = other.Close()
		results = <-blocked
	})
	if last := results[len(results)-1]; !errors.Is(last, errClosed) {
		t.Errorf("got %v", last)
	}

	must(t, server.SetMemoryAlarm(t.Context(), false))
	c.expect(eventsFor(queue, 1), nil)
}

func testRestart(t *testing.T, server *servers.RabbitMQ) {
	c, queue := newClient(t, server.URL()), testenv.Name(t)
	in := c.consume(queue)
	in.awaitUps(1)
	c.expect(eventsFor(queue, 1), nil)
	in.fresh(0).Ack()

	must(t, server.Kill())
	var results []error
	within(t, "Publish", func() { results = c.Publish(t.Context(), eventsFor(queue, 2)) })
	wantUnknown(t, results)

	must(t, server.Wipe())
	must(t, server.Start(t.Context()))
	in.awaitUps(2)
	c.expect(eventsFor(queue, 1), nil)
	in.fresh(0).Ack()
}
