package conformance_test

import (
	"testing"

	"github.com/onceward/onceward/internal/testenv"
)

// A commit whose wait for the standby is cancelled can be seen, and yet be lost in a failover.
func TestARepeatWaitsForTheSynchronousStandby(t *testing.T) {
	t.Parallel()
	w := worldAt(t, onPool, testenv.OwnPostgres(t).URL(), "app")
	credits := w.open().handle("credit", apply)
	credits.submit("a")
	require := func(standby string) {
		w.exec("ALTER SYSTEM SET synchronous_standby_names = '" + standby + "'")
		w.exec("SELECT pg_reload_conf()")
	}
	require("absent")
	waiting := func() bool { return w.number("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") > 0 }

	// Repeats are answered only until the setting has taken hold.
	stop, answered := w.latch(), make(chan error)
	go func() {
		for {
			_, err := credits.Submit(w.ctx, "a", credit{1})
			select {
			case <-stop.done:
				answered <- err
				return
			default:
			}
		}
	}()
	w.eventually("a repeat to wait", waiting)
	stop.open()
	require("")
	w.must(<-answered)
}
