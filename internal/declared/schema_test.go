package declared

import (
	"strconv"
	"testing"
)

func creditSchema(t testing.TB) *schema {
	s, err := compileSchema("../../examples/ledger/credit.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func creditOf(amount int) []byte {
	return []byte(`{"account":7,"amount":` + strconv.Itoa(amount) + `}`)
}

// There are enough payloads for many bad ones to share a slot with a good one.
func TestRememberingAPayloadPassesNoOther(t *testing.T) {
	s := creditSchema(t)
	for range 2 {
		for n := 1; n <= 1000; n++ {
			if good, bad := s.validate(creditOf(n)), s.validate(creditOf(-n)); good != nil || bad == nil {
				t.Fatalf("%d gave %v, and its negative %v", n, good, bad)
			}
		}
	}
}

// A stored job is checked when it is submitted and when it runs.
func BenchmarkSchemaOfAStoredJob(b *testing.B) {
	s := creditSchema(b)
	b.ReportAllocs()
	for n := 1; b.Loop(); n++ {
		body := creditOf(n)
		for range 2 {
			if err := s.validate(body); err != nil {
				b.Fatal(err)
			}
		}
	}
}
