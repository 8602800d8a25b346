package dashboard_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testenv"
)

type browser struct {
	*site
	ctx    context.Context
	clicks int
}

// openBrowser starts Chromium. A script's error or a breach of the content policy fails the test.
func openBrowser(s *site) *browser {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		s.Skip("needs chromium on PATH")
	}
	s.must(err)
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	s.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.StartTimeout(2*time.Minute))...)
	s.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	s.must(chromedp.Do(ctx))
	console, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range console {
			if err == nil && (message.IsException() || message.Source == "security") {
				s.Errorf("the browser reports: %s", message)
			}
		}
	}()
	s.Cleanup(func() { cancel(); <-heard })
	return &browser{site: s, ctx: ctx}
}

func (b *browser) holds(expression string) bool {
	holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression))
	return err == nil && holds // a page that is loading cannot answer
}

func (b *browser) sees(text string) {
	b.Helper()
	testenv.Eventually(b, "the page to show "+text, func() bool {
		return b.holds(fmt.Sprintf("document.readyState == 'complete' && document.body.innerText.includes(%q)", text))
	})
}

// click finds its target anew each time, since a refresh replaces elements.
func (b *browser) click(label string) {
	b.Helper()
	b.clicks++
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(() => {
		const box = [...document.querySelectorAll("main a, main button")].find((e) => e.textContent == %q).getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})()`, label)))
	b.must(err)
	b.must(chromedp.Do(b.ctx, chromedp.MouseClickXY(at[0], at[1])))
}

func TestBadDeployIsMendedInFiveClicks(t *testing.T) {
	jobs := int64(40_000)
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		jobs = 1100
	}
	s := newSite(t, nil, nil)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	b := openBrowser(s)
	s.run()
	s.ended("", "before the deploy", "{}")

	// A name and password in the address stand for what an operator types at the browser's prompt.
	s.must(chromedp.Do(b.ctx, chromedp.Navigate(strings.Replace(server.URL, "//", "//operator:"+admin+"@", 1)+prefix+"errors"), chromedp.Navigate(server.URL+prefix)))
	b.sees("credit")
	s.broken.Store(true)
	items := make([]onceward.Item[[]byte], jobs)
	for i := range items {
		items[i] = onceward.Item[[]byte]{Key: fmt.Sprint("pay-", i), Payload: []byte("{}")}
	}
	_, err := s.credit.SubmitAll(t.Context(), items...)
	s.must(err)

	many := humanize.Comma(jobs) + " jobs"
	b.sees(many + " are failing")
	b.sees("no exchange rate for #")
	b.click("Pause credit")
	b.sees("credit is paused")
	s.broken.Store(false)
	b.click("Retry…")
	b.sees("Retry " + many + "?")
	b.click("Retry " + many)
	b.sees("Queued " + many)
	if n := s.credits(); n.Completed != 1 || n.Failed != 0 {
		t.Fatalf("while paused, the counts are %+v", n)
	}
	b.click("Resume credit")
	b.sees(humanize.Comma(jobs+1) + " completed")

	var effects, keys int64
	s.must(s.store.DB().QueryRow("SELECT count(*), count(DISTINCT op) FROM ledger").Scan(&effects, &keys))
	if effects != jobs+1 || keys != jobs+1 || b.clicks > 5 || b.holds("document.body.innerText.includes('failing')") {
		t.Errorf("after %d clicks, %d jobs had %d effects under %d keys", b.clicks, jobs+1, effects, keys)
	}

	// KeyEvent types the slash even though the page has cancelled it, hence the backspace.
	s.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(360, 700), chromedp.KeyEvent("/\bpay-7\r")))
	b.sees("credited pay-7")
	for _, page := range []string{"", "jobs", "job?id=" + s.credit.ID("", "pay-7").String()} {
		s.must(chromedp.Do(b.ctx, chromedp.Navigate(server.URL+prefix+page)))
		if !b.holds("document.documentElement.scrollWidth <= innerWidth") {
			t.Errorf("the page %q is wider than a phone", page)
		}
	}
}
