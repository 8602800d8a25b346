package declared

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/jsondoc"
)

const (
	webhookConcurrency = 32
	maxRetryAfter      = 24 * time.Hour
	maxResponseHeaders = 64 << 10
	// The status is the receiver's verdict. A body that is slow to follow must not undo it.
	responseBodyWait = 5 * time.Second
)

// webhook posts each job's payload to one URL.
type webhook struct {
	*config.Webhook
	// transport is used with no client, so that no redirect is followed and no error quotes the URL.
	transport *http.Transport
	header    http.Header
	signer    *standardwebhooks.Webhook
	redactor  *strings.Replacer
}

func newWebhook(cfg *config.Webhook, concurrency int) (_ *webhook, err error) {
	w := &webhook{
		Webhook: cfg, transport: http.DefaultTransport.(*http.Transport).Clone(),
		header: http.Header{"User-Agent": {"onceward"}},
	}
	w.transport.MaxIdleConns, w.transport.MaxIdleConnsPerHost = concurrency, concurrency
	w.transport.MaxResponseHeaderBytes = maxResponseHeaders
	secrets := []string{strings.TrimPrefix(cfg.Secret.Value, "whsec_"), cfg.URL.RawQuery}
	if user := cfg.URL.User; user != nil {
		password, _ := user.Password()
		token := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		w.header.Set("Authorization", "Basic "+token)
		secrets = append(secrets, token, user.String(), cmp.Or(password, user.Username()))
	}
	for name, value := range cfg.Headers {
		w.header.Set(name, value)
		secrets = append(secrets, strings.Fields(value)...)
	}
	for _, values := range cfg.URL.Query() {
		secrets = append(secrets, values...)
	}
	w.redactor = newRedactor(secrets)
	if cfg.Secret.Value != "" {
		if w.signer, err = standardwebhooks.NewWebhook(cfg.Secret.Value); err != nil {
			return nil, cfg.Secret.At.Errorf(`must be base64, with or without "whsec_" before it: "openssl rand -base64 32" makes one`)
		}
	}
	return w, nil
}

// newRedactor hides what a receiver may echo in an error. A value as short as the 2 of "?v=2" is no
// secret, and hiding it would garble the rest.
func newRedactor(secrets []string) *strings.Replacer {
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= 4 {
			pairs = append(pairs, secret, "[hidden]")
		}
	}
	return strings.NewReplacer(pairs...)
}

func (w *webhook) call(ctx context.Context, j *job) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := w.request(ctx, j)
	if err != nil {
		return w.failure(err.Error())
	}
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		return w.failure(err.Error())
	}
	defer response.Body.Close()
	defer time.AfterFunc(responseBodyWait, cancel).Stop()
	// Even a small MaxResponse leaves an error enough to say, and no secret cut in two.
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(w.MaxResponse)+4096))

	status := response.StatusCode
	if status/100 == 2 {
		j.SetResult(newResult(status, body[:min(len(body), w.MaxResponse)], err != nil || len(body) > w.MaxResponse))
		return nil
	}
	err = w.failure(describeStatus(status, w.redactor.Replace(string(body))))
	if !passing(status) {
		return onceward.Permanent(err)
	}
	return onceward.RetryAfter(err, retryAfter(response.Header.Get("Retry-After"), time.Now()))
}

func (w *webhook) request(ctx context.Context, j *job) (*http.Request, error) {
	body, id, now := payload(j), j.ID.String(), time.Now()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	header := w.header.Clone()
	if header.Get("Content-Type") == "" {
		header.Set("Content-Type", contentType(j))
	}
	header.Set("Idempotency-Key", id)
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if w.signer != nil {
		signature, err := w.signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	request.Header = header
	return request, nil
}

func contentType(j *job) string {
	if jsondoc.Check(j.Body) == nil {
		return "application/json"
	}
	if sent := sentType(j); sent != "" && !strings.ContainsFunc(sent, func(r rune) bool { return r < ' ' || r > '~' }) {
		return sent
	}
	return "application/octet-stream"
}

// failure takes text and not an error: a wrapped network error could pass for the database's, and
// then spend no attempt. It names only the host, since a path can be a secret too.
func (w *webhook) failure(cause string) error {
	return errors.New("the webhook at " + w.URL.Host + " failed: " + w.redactor.Replace(cause))
}

func describeStatus(status int, body string) string {
	text := strings.TrimSpace(fmt.Sprintf("status %d %s", status, http.StatusText(status)))
	if status/100 == 3 {
		return text + ", and redirects are not followed"
	}
	if body = strings.TrimSpace(body); body != "" {
		return fmt.Sprintf("%s: %.300q", text, body)
	}
	return text
}

// passing reports whether the same request may succeed later. A receiver of Idempotency-Key answers
// 409 while it is still at work on an earlier copy.
func passing(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return status >= 500
}

// retryAfter reads seconds or a date. Anything else is no delay.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(date.Sub(now), 0), maxRetryAfter)
	}
	return 0
}

// result is what a completed job keeps of the response.
type result struct {
	Status     int    `json:"status"`
	Body       any    `json:"body,omitempty"`
	BodyBase64 []byte `json:"body_base64,omitempty"`
	Truncated  bool   `json:"truncated,omitempty"`
}

func newResult(status int, body []byte, truncated bool) result {
	r := result{Status: status, Truncated: truncated}
	text := body
	// A cut can fall inside a character.
	for cut := 1; truncated && cut < 4 && cut < len(body) && !isText(text); cut++ {
		text = body[:len(body)-cut]
	}
	switch {
	case len(body) == 0:
	case !truncated && jsondoc.Check(body) == nil:
		r.Body = json.RawMessage(jsondoc.Trim(body))
	case isText(text):
		r.Body = string(text)
	default:
		r.BodyBase64 = body
	}
	return r
}
