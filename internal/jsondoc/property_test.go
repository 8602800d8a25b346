package jsondoc

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/big"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line still overrides it
		panic(err)
	}
	os.Exit(m.Run())
}

func TestDecimalIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.StringMatching(`-?(0|[19][019]{0,20})(\.[019]{1,20})?([eE][+-]?[0-9]{1,2})?`).Draw(t, "number")
		exact, _ := new(big.Rat).SetString(number)
		places, _ := exact.FloatPrec()
		text, whole, err := Decimal([]byte(number))
		if want := exact.FloatString(places); err != nil || text != want || whole != exact.IsInt() {
			t.Fatalf("Decimal = %q, %v, %v, want %q", text, whole, err, want)
		}
	})
}

func TestExponentsAddExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		exponent := rapid.StringMatching(`[+-]?0{0,2}(9{16,22}|10{16,22}|[0-9]{1,25})`).Draw(t, "exponent")
		shift := rapid.Int64Range(-1<<40, 1<<40).Draw(t, "shift")
		want, _ := new(big.Int).SetString(exponent, 10)
		want.Add(want, big.NewInt(shift))
		if got := appendSum(nil, []byte(exponent), shift); string(got) != want.String() {
			t.Fatalf("sum = %s, want %s", got, want)
		}
	})
}

var awkwardText = rapid.StringOfN(rapid.RuneFrom([]rune("a/~\"\\\n\x00é\uD7FF\uE000\uFFFF\U00010000😀")), 0, 3, -1)

func TestMemberOrderIsUTF16(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(awkwardText, 20, 20).Draw(t, "names")
		slices.SortFunc(names, func(a, b string) int { return compareUTF16([]byte(a), []byte(b)) })
		if !slices.IsSortedFunc(names, func(a, b string) int { return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))) }) {
			t.Fatalf("order = %+q", names)
		}
	})
}

func values(depth int) *rapid.Generator[any] {
	choices := []*rapid.Generator[any]{rapid.SampledFrom([]any{nil, true, false}), rapid.IntRange(-20, 20).AsAny(), awkwardText.AsAny()}
	if depth > 0 {
		inner := values(depth - 1)
		choices = append(choices, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(awkwardText, inner, 0, 4).AsAny())
	}
	return rapid.OneOf(choices...)
}

// spell writes v with its members in any order and its scalars in any of their spellings.
func spell(t *rapid.T, v any) string {
	var parts []string
	switch v := v.(type) {
	case int:
		return fmt.Sprintf(rapid.SampledFrom([]string{"%d", "%d.00", " %dE+0\r\n"}).Draw(t, "format"), v)
	case string:
		if rapid.Bool().Draw(t, "escape") {
			for _, unit := range utf16.Encode([]rune(v)) {
				parts = append(parts, fmt.Sprintf(`\u%04X`, unit))
			}
			return `"` + strings.Join(parts, "") + `"`
		}
	case []any:
		for _, element := range v {
			parts = append(parts, spell(t, element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		var names []string
		for name := range v {
			names = append(names, name)
		}
		slices.Sort(names)
		for _, name := range rapid.Permutation(names).Draw(t, "order") {
			parts = append(parts, spell(t, name)+" :"+spell(t, v[name]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestFingerprintFollowsMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, name := values(3).Draw(t, "a"), values(3).Draw(t, "b"), awkwardText.Draw(t, "name")
		sum := func(v any, compare ...Pointer) string { return string(Fingerprint([]byte(spell(t, v)), compare)) }
		if first, second := sum(a), sum(a); first != second {
			t.Fatal("two spellings differ")
		}
		if (sum(a) == sum(b)) != reflect.DeepEqual(a, b) {
			t.Fatal("equality of fingerprints is not equality of values")
		}
		if sum(map[string]any{name: a, "other": b}, Member(name)) != sum(map[string]any{name: a}, Member(name)) {
			t.Fatal("a part that is not compared counts")
		}
	})
}
