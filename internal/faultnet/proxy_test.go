package faultnet_test

import (
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/faultnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// echoServer returns its URL, and a channel that receives each time a connection to it ends.
func echoServer(t *testing.T) (string, <-chan struct{}) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	ended := make(chan struct{}, 10)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(conn, conn)
				conn.Close()
				ended <- struct{}{}
			}()
		}
	}()
	return "amqp://user:secret@" + listener.Addr().String() + "/vhost?heartbeat=1", ended
}

func startProxy(t *testing.T, server string) *faultnet.Proxy {
	proxy := must(faultnet.Start(server))
	t.Cleanup(proxy.Close)
	return proxy
}

func dial(t *testing.T, proxy *faultnet.Proxy) net.Conn {
	conn := must(net.Dial("tcp", must(url.Parse(proxy.URL())).Host))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func echo(conn net.Conn, patience time.Duration) error {
	_, err := conn.Write([]byte("x"))
	if err == nil {
		err = conn.SetReadDeadline(time.Now().Add(patience))
	}
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}

func wantWorking(t *testing.T, conn net.Conn) {
	t.Helper()
	if err := echo(conn, time.Minute); err != nil {
		t.Fatalf("the connection does not work: %v", err)
	}
}

func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if err := echo(conn, time.Minute); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v, want a closed connection", err)
	}
}

func wantSilent(t *testing.T, conn net.Conn) {
	t.Helper()
	if err := echo(conn, 50*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v, want silence", err)
	}
}

func TestURLChangesOnlyTheAddress(t *testing.T) {
	server, _ := echoServer(t)
	got, want := must(url.Parse(startProxy(t, server).URL())), must(url.Parse(server))
	if got.Host == want.Host {
		t.Error("the URL still names the server")
	}
	if got.Host = want.Host; got.String() != server {
		t.Errorf("got %s, want %s", got, server)
	}
}

func TestBadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, server := range []string{"amqp://u:secret@127.0.0.1/", "amqp://u:secret@127.0.0.1:x/", "password=secret"} {
		if _, err := faultnet.Start(server); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("Start(%q) = %v", server, err)
		}
	}
}

func TestCutClosesBothSides(t *testing.T) {
	server, ended := echoServer(t)
	proxy := startProxy(t, server)
	conn := dial(t, proxy)
	wantWorking(t, conn)
	proxy.Cut()
	wantClosed(t, conn)
	<-ended
	wantWorking(t, dial(t, proxy))
}

func TestRefuseSparesOpenConnections(t *testing.T) {
	server, _ := echoServer(t)
	proxy := startProxy(t, server)
	open := dial(t, proxy)
	wantWorking(t, open)
	proxy.Refuse()
	wantClosed(t, dial(t, proxy))
	wantWorking(t, open)
	proxy.Restore()
	wantWorking(t, dial(t, proxy))
}

func TestBlackholeHoldsDataAndClosesUntilRestore(t *testing.T) {
	server, ended := echoServer(t)
	proxy := startProxy(t, server)
	open, leaving := dial(t, proxy), dial(t, proxy)
	wantWorking(t, open)
	wantWorking(t, leaving)

	proxy.Blackhole()
	leaving.Close()
	fresh := dial(t, proxy)
	wantSilent(t, open)
	wantSilent(t, fresh)
	if len(ended) > 0 {
		t.Fatal("the server learnt of a close through the black hole")
	}

	proxy.Restore()
	<-ended
	wantWorking(t, fresh)
	wantWorking(t, open)
	must(open.Read(make([]byte, 1))) // the second of its two echoes
	proxy.Blackhole()                // Close must not wait for it to end
}

func TestLatencyDelaysReplies(t *testing.T) {
	const latency = 50 * time.Millisecond
	server, _ := echoServer(t)
	proxy := startProxy(t, server)
	proxy.SetLatency(latency)
	began := time.Now()
	wantWorking(t, dial(t, proxy))
	if took := time.Since(began); took < latency {
		t.Errorf("a round trip took %v, want at least %v", took, latency)
	}
}

func TestRetarget(t *testing.T) {
	first, _ := echoServer(t)
	second, ended := echoServer(t)
	proxy := startProxy(t, first)
	if err := proxy.Retarget(second); err != nil {
		t.Fatal(err)
	}
	conn := dial(t, proxy)
	wantWorking(t, conn)
	conn.Close()
	<-ended
}
