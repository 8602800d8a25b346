package dashboard

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/onceward/onceward"
)

func TestAnyPayloadIsShownAsBoundedText(t *testing.T) {
	deep := strings.Repeat("[", 500) + strings.Repeat("0,", 15000) + "0" + strings.Repeat("]", 500)
	if b := bodyOf([]byte(deep)); b.Text != deep {
		t.Errorf("%d bytes of deep JSON became %d", len(deep), len(b.Text))
	}
	rapid.Check(t, func(t *rapid.T) {
		data, n := rapid.SliceOfN(rapid.Byte(), 1, -1).Draw(t, "data"), rapid.IntRange(0, 9).Draw(t, "n")
		for _, text := range []string{bodyOf(data).Text, cut(n, string(data))} {
			if !utf8.ValidString(text) || strings.ContainsFunc(text, isControl) {
				t.Fatalf("shown as %q", text)
			}
		}
		if text := cut(n, string(data)); len(text) > 7*n+len("…") {
			t.Fatalf("cut to %q", text)
		}
	})
}

func TestOneKeyCannotPassForAnother(t *testing.T) {
	for _, hidden := range "\u00ad\u200b\u200d\u202e\u2028\u2060\u3164\ufeff\U000e0041" {
		if shown := cut(9, "pay"+string(hidden)+"-1"); shown != fmt.Sprintf(`pay\u%04x-1`, hidden) {
			t.Errorf("%U is shown as %+q", hidden, shown)
		}
	}
}

func TestDifferenceCountsTheFieldsThatDiffer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.MapOfN(rapid.StringMatching(`[a-z/~]{0,4}`), rapid.Int32(), 0, 120).Draw(t, "first")
		second, changed := map[string]int32{}, 0
		for name, n := range first {
			if second[name] = n &^ 1; n&1 == 1 {
				changed++
			}
		}
		a, _ := json.Marshal(first)
		b, _ := json.MarshalIndent(second, "", " ")
		if d := differ(a, b); len(d.Changes) != min(changed, maxChanges) || d.More != (changed > maxChanges) {
			t.Fatalf("%d fields differ, and got %+v", changed, d)
		}
	})
}

func TestChartsSumMinutesIntoColumns(t *testing.T) {
	minutes := slices.Repeat([]onceward.Minute{{Completed: 500, Backlog: 7}}, 6*columns)
	minutes[len(minutes)-1] = onceward.Minute{Failures: 1500, Backlog: 30}
	c := charts(minutes)
	flow, queue := c[0], c[1]
	if flow.Unit != "runs per 6 minutes" || flow.Scale != [3]string{"4k", "2k", "0"} ||
		flow.Series[0].Legend != "179,500 completed" || flow.Series[1].Path != "M59.14 37.5h.72V0.0h-.72z" {
		t.Errorf("throughput: %+v", flow)
	}
	if queue.Series[0].Legend != "30 now" || !strings.Contains(queue.Series[0].Path, "L58.5 82.5L59.5 25.0") {
		t.Errorf("backlog: %+v", queue)
	}
}
