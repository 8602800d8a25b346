package engine

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Every stored key is found by its id. If these change, old jobs run again.
func TestIDsNeverChange(t *testing.T) {
	credit := JobID("", "credit", "payment-42")
	for want, got := range map[string]ID{
		"0d4a5ba3-4be9-8477-af40-e24be23de073": credit,
		"7d509c3c-e409-83a7-8238-5b60ee7ea9e0": JobID("acme", "credit", "é"),
		"c5739825-6176-8819-b687-5f58cc0bd85f": JobID("", "credit", strings.Repeat("k", 255)),
	} {
		if got.String() != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	run := &Run{ID: credit, job: &job{kind: &Kind{}}, node: &node{e: &Engine{installation: "0123456789ab"}}}
	run.Publish(Event{})
	if got, want := run.effects.events[0].MessageID, "c5825eba-bc84-8366-96dc-8351370429f1"; got != want {
		t.Errorf("the first event has the id %s, want %s", got, want)
	}
}

func TestAnIdentityIsNotItsConcatenation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringN(1, -1, 400).Draw(t, "text")
		split := func() [3]string {
			i := rapid.IntRange(0, len(text)).Draw(t, "i")
			j := rapid.IntRange(i, len(text)).Draw(t, "j")
			return [3]string{text[:i], text[i:j], text[j:]}
		}
		a, b := split(), split()
		if same := JobID(a[0], a[1], a[2]) == JobID(b[0], b[1], b[2]); same != (a == b) {
			t.Fatalf("%q and %q: same id is %v", a, b, same)
		}
	})
}

func TestAnIDIsAUUID(t *testing.T) {
	uuid := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-8[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	rapid.Check(t, func(t *rapid.T) {
		id := JobID("", "credit", rapid.String().Draw(t, "key"))
		parsed, err := ParseID(strings.ToUpper(id.String()))
		if !uuid.MatchString(id.String()) || parsed != id || err != nil {
			t.Fatalf("%s is read as %s, %v", id, parsed, err)
		}
	})
	for _, bad := range []string{"", "42", strings.Repeat("g", 32), strings.Repeat("0", 34)} {
		if _, err := ParseID(bad); !errors.Is(err, ErrInvalid) {
			t.Errorf("ParseID(%q) gave %v", bad, err)
		}
	}
}

func TestAnInstantHasNoZone(t *testing.T) {
	at := time.Date(2030, 6, 1, 12, 0, 0, 1000, time.UTC)
	for _, src := range []any{at.In(time.FixedZone("", -11*3600)), at.UnixMicro()} {
		var got Instant
		if err := got.Scan(src); err != nil || got.Time() != at {
			t.Errorf("%v is read as %v, %v", src, got.Time(), err)
		}
	}
}

func TestShelvesNeverChange(t *testing.T) {
	if got := shelf("acme", "credit", "completed"); got != 7576165232993249799 {
		t.Errorf("got %d", got)
	}
}
