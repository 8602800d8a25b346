package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

const providerAddress = "127.0.0.1:8090"

// provider stands in for a payment API. It charges once for each Idempotency-Key, gives a repeat the
// first answer, and declines the customer "broke".
type provider struct {
	mu      sync.Mutex
	charges map[string]charge
}

type charge struct {
	id      string
	invoice invoice
}

func newProvider() *provider { return &provider{charges: map[string]charge{}} }

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in invoice
	key := r.Header.Get("Idempotency-Key")
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil || key == "" {
		http.Error(w, "send an invoice and an Idempotency-Key", http.StatusBadRequest)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	first, repeat := p.charges[key]
	switch {
	case repeat && first.invoice != in:
		http.Error(w, "the key was used for another charge", http.StatusUnprocessableEntity)
		return
	case in.Customer == "broke":
		http.Error(w, "declined", http.StatusPaymentRequired)
		return
	case !repeat:
		p.charges[key] = charge{fmt.Sprintf("ch_%d", len(p.charges)+1), in}
	}
	fmt.Fprintf(w, `{"id": %q}`, p.charges[key].id)
}
