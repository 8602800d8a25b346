package onceward

import (
	"encoding/json"
	"testing"
)

// Fingerprints are taken of these bytes, so a change would turn a repeat into a conflict.
func TestANumberIsStoredAsItsDigits(t *testing.T) {
	type payment struct{ Amount json.Number }
	const stored = `{"Amount":12.50}`
	if got, err := encode(payment{"12.50"}); err != nil || string(got) != stored {
		t.Errorf("encoded as %s, %v; want %s", got, err, stored)
	}
	if got, err := decode[payment]([]byte(stored)); err != nil || got.Amount != "12.50" {
		t.Errorf("decoded as %q, %v; want 12.50", got.Amount, err)
	}
	if got, err := decode[payment]([]byte(`{"Amount":"abc"}`)); err == nil {
		t.Errorf("text was decoded as the number %q", got.Amount)
	}
}
