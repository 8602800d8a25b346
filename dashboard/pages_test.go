package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
)

// post sends a form, and gives the page that it leads to.
func (s *site) post(target string, form url.Values) answer {
	s.Helper()
	to := s.ask(admin, "POST "+target, form).is(http.StatusSeeOther).Header().Get("Location")
	return s.page(admin, strings.TrimPrefix(to, "./"))
}

func TestEmptyPagesAndBadAddresses(t *testing.T) {
	s := newSite(t, nil, nil)
	for target, want := range map[string]string{
		"": "No jobs yet", "?span=24h": "Nothing in the last 24h", "jobs": "No jobs match", "errors": "Nothing is failing",
		"outbox": "The outbox is empty", "workers": "No worker is running", "bulk?action=retry": "No jobs to retry",
	} {
		s.page(admin, target).shows(want)
	}
	for _, request := range []string{
		"GET jobs?status=lost", "GET jobs?cursor=x", "GET jobs?since=today", "GET jobs?key=%ff", "GET outbox?after=x", "GET bulk?action=drop",
		"POST bulk?action=cancel", "POST bulk?action=cancel&type=%zz" + anyTime, "POST pause",
	} {
		s.ask(admin, request, nil).is(http.StatusBadRequest)
	}
	s.ask(admin, "GET job?id=x", nil).is(http.StatusNotFound)

	s.submit(onceward.Submission{Type: "credit", Key: "due"})
	s.page(admin, "").shows("No worker is running")
	s.must(s.store.Close())
	if got := s.ask(admin, "GET ", nil).hides("sql"); got.Code < 500 {
		t.Errorf("with no database, the status is %d", got.Code)
	}
}

func TestOneJobIsCancelledRetriedAndCorrected(t *testing.T) {
	s := newSite(t, nil, nil)
	s.run()
	id := s.ended("", "pay-1", `{"amount":9007199254740993,"currency":"bad"}`)
	s.page(admin, "job?id="+id).shows("Attempt 1 failed", `"amount": 9007199254740993`)
	s.post("cancel?id="+id, nil).shows("Cancelled 1 job")
	s.ask(admin, "POST cancel?id="+id, nil).is(http.StatusConflict).shows("it is cancelled")
	s.post("retry?id="+id, nil).shows("Queued 1 job")
	testenv.Eventually(t, "a second failure", func() bool { return s.job(id).Attempts == 2 })

	s.ask(admin, "POST correct?id="+id, nil).is(http.StatusBadRequest)
	s.ask(admin, "POST correct?id="+id, url.Values{"payload": {`{"half": `}}).is(http.StatusUnprocessableEntity).shows("this is not", `{"half":`)
	s.ask(admin, "POST correct?id="+id, url.Values{"payload": {strings.Repeat("1", s.app.MaxPayload()+1)}}).is(http.StatusRequestEntityTooLarge)
	s.post("correct?id="+id, url.Values{"payload": {"{\r\n\"currency\": \"EUR\"}"}})
	testenv.Eventually(t, "completion", func() bool { return s.job(id).Status == onceward.Completed })
	if got := string(s.job(id).Payload); got != "{\n\"currency\": \"EUR\"}" {
		t.Errorf("the payload is %q", got)
	}
	s.page(admin, "job?id="+id).shows("Corrected payload", "Payload as it was sent", `"bad"`, "credited pay-1", "Attempt 2 failed").hides("Retry now")
	s.page(admin, "workers").shows("live")
}

func TestBulkTakesOnlyWhatWasConfirmed(t *testing.T) {
	s := newSite(t, nil, nil)
	s.run()
	s.ended("", "pay-1", "bad")
	s.ended("acme", "pay-2", "bad")
	other := s.ended("", "pay-1 by another cause", "bad")
	s.submit(onceward.Submission{Type: "elsewhere", Key: "waiting"})
	for filter, want := range map[string]string{
		"retry": "Retry 3 jobs?", "cancel": "Cancel 4 jobs?", "cancel&status=pending": "Cancel 1 job?", "cancel&type=credit": "Cancel 3 jobs?",
		"retry&status=cancelled": "No jobs", "retry&error=pay-1": "Retry 2 jobs?", "retry&tenant=acme": "Retry 1 job?",
	} {
		s.page(admin, "bulk?action="+filter).shows(want)
		s.page(admin, "bulk?action="+filter+anyTime).shows(want) // a time makes it walk the jobs
	}
	confirm := s.page(admin, s.page(admin, "errors").link("action=cancel")).shows("Cancel 2 jobs?", "no exchange rate for #")
	later := s.ended("", "pay-3", "bad")
	s.post(confirm.link("until="), nil).shows("Cancelled 2 jobs")
	if s.credits().Cancelled != 2 || s.job(other).Status != onceward.Failed || s.job(later).Status != onceward.Failed {
		t.Errorf("the counts are %+v", s.credits())
	}
}

func TestSearchOrderAndPaging(t *testing.T) {
	s := newSite(t, nil, nil)
	var ids []string
	for i := range 51 {
		ids = append(ids, s.submit(onceward.Submission{Tenant: "acme", Type: "credit", Key: fmt.Sprintf("pay-%02d", i), OrderKey: "account-7", Priority: 2}))
	}
	for _, text := range []string{"pay-03", "+pay-03+", ids[3]} {
		if to := s.ask(acme, "GET search?q="+text, nil).is(http.StatusSeeOther).Header().Get("Location"); to != "job?id="+ids[3] {
			t.Errorf("a search for %q leads to %q", text, to)
		}
	}
	s.page(acme, "search?q=account-7").shows("Holding this order key", "pay-00")
	waiting := s.page(admin, "job?id="+ids[3]).shows("Waiting its turn", "Priority +2")
	s.page(admin, waiting.link(ids[0])).shows("pay-00").hides("Waiting its turn")
	s.page(admin, waiting.link("search?")).shows("Holding this order key", "pay-00")

	first := s.page(acme, "jobs?status=pending").shows("pay-50", "pay-01", "pending 51").hides("pay-00")
	s.page(acme, first.link("cursor=")).shows("pay-00").hides("pay-01", "cursor=")
}

func TestConflictsAndMessages(t *testing.T) {
	broker := make(feed)
	s := newSite(t, broker, nil)
	s.credit.Consume(onceward.Source{Queue: "payments"})
	s.run()
	conflict := func(id, first, second string) answer {
		broker.deliver(id, first)
		broker.deliver(id, second)
		list := s.page(admin, s.page(admin, "").link("jobs?error="))
		return s.page(admin, list.link("job?id=")).shows("The key was used before", "See "+id, "Routing key payment.made", "origin <till>")
	}
	conflict("kept", `{"bad":1,"fee":100,"to":{"a/b":9007199254740992},"tags":[1]}`, `{"tags":[1,null],"to":{"a/b":9007199254740993},"fee":1e2,"bad":1}`).
		shows("This payload /tags/1 absent null /to/a~1b 9007199254740992 9007199254740993 History")
	conflict("slim", `{"amount":1}`, `{"amount":2}`).shows("cannot be compared")
	conflict("text", "bad apple", "bad pear").shows("differ after 4 bytes", "bad apple", "bad pear")
	broker.deliver("slim", `{"amount":1}`)
	s.page(admin, "").shows("Duplicates absorbed 1 Conflicts 3")
}

func TestOutboxIsPagedAndDiscarded(t *testing.T) {
	s := newSite(t, nil, nil)
	tx, err := s.store.DB().BeginTx(t.Context(), nil)
	s.must(err)
	for i := range 51 {
		s.must(s.app.PublishTx(t.Context(), s.store.Join(tx), onceward.Event{RoutingKey: "<credited>", MessageID: fmt.Sprintf("event-%02d", i)}))
	}
	s.must(tx.Commit())
	first := s.page(admin, "outbox").shows("51 events", "event-49", "<credited>").hides("event-50")
	s.page(admin, first.link("after=")).shows("event-50").hides("event-49")
	s.post(first.link("discard"), nil).shows("Discarded", "50 events").hides("event-00")
}
