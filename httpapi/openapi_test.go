package httpapi_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/onceward/onceward/internal/service/servetest"
)

type response struct {
	Ref     string `json:"$ref"`
	Headers map[string]struct{ Required bool }
	Content map[string]json.RawMessage
}

// contract is openapi.json, as a judge of answers.
type contract struct {
	Paths      map[string]map[string]struct{ Responses map[string]response }
	Components struct{ Responses map[string]response }

	text     []byte
	routes   http.ServeMux
	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

var loadContract = sync.OnceValues(func() (c *contract, err error) {
	c = &contract{compiler: jsonschema.NewCompiler()}
	if c.text, err = os.ReadFile("openapi.json"); err != nil {
		return nil, err
	}
	tree, _ := jsonschema.UnmarshalJSON(bytes.NewReader(c.text))
	if err := json.Unmarshal(c.text, c); err != nil {
		return nil, err
	}
	for path := range c.Paths {
		c.routes.Handle(path, http.NotFoundHandler())
	}
	c.compiler.AssertFormat()
	return c, c.compiler.AddResource("urn:api", tree)
})

func (c *contract) validate(at jsontext.Pointer, value any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	schema, err := c.compiler.Compile("urn:api" + (&url.URL{Fragment: string(at)}).String())
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

func (c *contract) judge(r *http.Request, answer *httptest.ResponseRecorder) error {
	_, path := c.routes.Handler(r)
	method, status := strings.ToLower(r.Method), strconv.Itoa(answer.Code)
	operation, found := c.Paths[path][method]
	if !found || path == "/" && r.URL.Path != "/" {
		if answer.Code < 400 {
			return errors.New("the route is not in the document")
		}
		return nil
	}
	at, want := jsontext.Pointer("/paths").AppendToken(path)+jsontext.Pointer("/"+method+"/responses/"+status), operation.Responses[status]
	if want.Ref != "" {
		at = jsontext.Pointer(want.Ref[1:])
		want = c.Components.Responses[at.LastToken()]
	}
	media, _, _ := mime.ParseMediaType(answer.Header().Get("Content-Type"))
	if want.Content[media] == nil {
		return fmt.Errorf("the document has no %s with %s", status, media)
	}
	for _, name := range []string{"Location", "Idempotent-Replayed", "Retry-After", "WWW-Authenticate"} {
		if value := answer.Header().Get(name); (value != "") != want.Headers[name].Required {
			return fmt.Errorf("the header %s is %q", name, value)
		} else if value != "" {
			if err := c.validate((at+"/headers").AppendToken(name)+"/schema", value); err != nil {
				return err
			}
		}
	}
	var body any = answer.Body.String()
	if strings.HasSuffix(media, "json") {
		body, _ = jsonschema.UnmarshalJSON(bytes.NewReader(answer.Body.Bytes()))
	}
	return c.validate((at+"/content").AppendToken(media)+"/schema", body)
}

// documented fails the test for any answer of next that the document does not describe.
func documented(t *testing.T, next http.Handler) http.Handler {
	c, err := loadContract()
	if err != nil {
		t.Fatal(err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		r.Header.Del("Accept-Encoding")
		next.ServeHTTP(answer, r)
		if err := c.judge(r, answer); err != nil {
			t.Errorf("%s %s answered %d %.300s: %v", r.Method, r.URL, answer.Code, answer.Body, err)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
	})
}

// serveDocumented starts a whole server, behind documented.
func serveDocumented(t *testing.T, db servetest.Database, text string, others ...string) servetest.Client {
	target, err := url.Parse(servetest.Start(t, servetest.Options{File: servetest.File(t, text, others...), Database: db}).URL)
	if err != nil {
		t.Fatal(err)
	}
	front := httptest.NewServer(documented(t, httputil.NewSingleHostReverseProxy(target)))
	t.Cleanup(front.Close)
	return servetest.Client{T: t, URL: front.URL}
}

func TestEveryDocumentedRouteAnswersAsDocumented(t *testing.T) {
	t.Parallel()
	c := serveDocumented(t, servetest.SQLite(t), tokens+`handlers.a.sql.run = "SELECT 1"`)
	root := as(c, "root")
	api, _ := loadContract()
	for path, operations := range api.Paths {
		for method := range operations {
			key := fmt.Sprintf("Idempotency-Key: %s%s", method, path)
			id := root.Do("POST", jobs, `{"type": "a", "payload": 1, "order_key": "k", "run_at": "2090-01-01T00:00:00Z"}`, key).ID
			if strings.HasSuffix(path, "retry") {
				root.Do("POST", jobs+"/"+id+"/cancel", "")
			}
			target := strings.NewReplacer("{id}", id, "{type}", "a", "holder", "holder?order_key=k").Replace(path)
			body := cmp.Or(map[string]string{jobs: `{"type": "a", "payload": 1}`}[path], "{}")
			if a := root.Do(strings.ToUpper(method), target, body, key); a.Code != 200 {
				t.Errorf("%s %s: %d %s", method, path, a.Code, a.Body)
			}
			open := path == "/healthz" || path == "/readyz"
			for _, stranger := range []servetest.Client{c, as(c, "unknown")} {
				if a := stranger.Do(strings.ToUpper(method), target, body, key); (a.Code == 401) == open {
					t.Errorf("%s %s without a valid token: %d", method, path, a.Code)
				}
			}
		}
	}
	if root.Get("/openapi.json").Body != string(api.text) {
		t.Error("another document is served")
	}
}
