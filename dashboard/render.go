package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/access"
	"github.com/onceward/onceward/internal/view"
)

//go:embed pages assets
var files embed.FS

// pages are parsed on first use, so that a program's other commands do not pay for it.
var pages = sync.OnceValue(func() map[string]*template.Template {
	layout := template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"comma": humanize.Comma, "count": count, "cut": cut, "relative": humanize.Time, "link": link,
		"waits": waits, "silent": view.Silent, "alive": view.Alive, "conflictError": onceward.ErrConflict.Error,
		"bytes": func(n int64) string { return humanize.IBytes(uint64(n)) },
		"past":  func(t time.Time) bool { return t.Before(time.Now()) },
		"sum":   func(a, b int64) int64 { return a + b },
	}).ParseFS(files, "pages/layout.html", "pages/parts.html"))
	names, _ := fs.Glob(files, "pages/*.page.html") // the pattern is valid
	parsed := map[string]*template.Template{}
	for _, name := range names {
		parsed[path.Base(name)] = template.Must(template.Must(layout.Clone()).ParseFS(files, name))
	}
	return parsed
})

// serveAsset needs no token, since the page that asks for one has a style too.
func serveAsset(w http.ResponseWriter, r *http.Request, name string) bool {
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		return false
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	return true
}

// frame is what every template is given.
type frame struct {
	Name   string
	Caller access.Caller
	// Failing counts the caller's retrying and failed jobs.
	Failing int64
	Notice  string
	Page    any
}

func (v *visit) show(name string, page any) error { return v.showAs(http.StatusOK, name, page) }

func (v *visit) showAs(status int, name string, page any) error {
	all := total(v.stats.Types, "")
	var body bytes.Buffer
	if err := pages()[name+".page.html"].Execute(&body, frame{name, v.caller, all.Retrying + all.Failed, v.notice(), page}); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = body.WriteTo(v.w) // a browser that has left needs no answer
	return nil
}

// notice reports the action that led here. The address picks among fixed sentences, so that a link
// cannot put words of its own on the page.
func (v *visit) notice() string {
	n, _ := strconv.ParseInt(v.query.Get("n"), 10, 64)
	return map[string]string{
		"retry":   "Queued " + count(n, "job") + " to run again.",
		"cancel":  "Cancelled " + count(n, "job") + ".",
		"pause":   "Paused. Jobs that are running will finish.",
		"resume":  "Resumed.",
		"discard": "Discarded the event.",
	}[v.query.Get("done")]
}
