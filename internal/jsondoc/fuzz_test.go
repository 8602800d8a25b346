package jsondoc

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
)

// The oracles here follow the format in the package's comment, with encoding/json and math/big.

func decode(t *testing.T, text []byte) (v any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil {
		t.Fatalf("encoding/json refuses %q: %v", text, err)
	}
	return v
}

func canonical(v any) string {
	var parts []string
	switch v := v.(type) {
	case nil:
		return "null"
	case json.Number:
		return canonicalNumber(string(v))
	case string:
		return canonicalString(v)
	case []any:
		for _, element := range v {
			parts = append(parts, canonical(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		inUTF16 := func(a, b string) int { return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))) }
		for _, name := range slices.SortedFunc(maps.Keys(v), inUTF16) {
			parts = append(parts, canonical(name)+":"+canonical(v[name]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprint(v)
}

func canonicalString(s string) string {
	var text strings.Builder
	for _, r := range s {
		if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
			text.WriteString(`\` + `"\bfnrt`[i:i+1])
		} else if r < ' ' {
			fmt.Fprintf(&text, `\u%04x`, r)
		} else {
			text.WriteRune(r)
		}
	}
	return `"` + text.String() + `"`
}

func canonicalNumber(number string) string {
	mantissa, power, _ := strings.Cut(strings.ToLower(number)+"e0", "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits, _ := new(big.Int).SetString(whole+fraction, 10)
	if digits.Sign() == 0 {
		return "0"
	}
	exponent, _ := new(big.Int).SetString(strings.TrimSuffix(power, "e0"), 10)
	short := strings.TrimRight(digits.String(), "0")
	return short + "e" + exponent.Add(exponent, big.NewInt(int64(len(digits.String())-len(short)-len(fraction)))).String()
}

func follow(v any, p Pointer) (found any, ok bool) {
	for _, step := range strings.Split(p.String(), "/")[1:] {
		children, _ := v.(map[string]any)
		if elements, isArray := v.([]any); isArray {
			children = map[string]any{}
			for i, element := range elements {
				children[strconv.Itoa(i)] = element
			}
		}
		if v, ok = children[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]; !ok {
			return nil, false
		}
	}
	return v, true
}

func hashed(input string) []byte {
	sum := sha256.Sum256([]byte(input))
	return append([]byte{1}, sum[:]...)
}

func acceptable(body []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewReader(body))
	for _, err := decoder.ReadToken(); err == nil; _, err = decoder.ReadToken() {
		if decoder.StackDepth() > MaxDepth {
			return false
		}
	}
	return jsontext.Value(body).IsValid()
}

func FuzzDocument(f *testing.F) {
	f.Add([]byte(message), "/data/object/tags/1", "/id")
	f.Add([]byte("\uFEFF"+`[-0.10e-99999999999999999999,{"\ud83d\ude00":"\/","\uE000":"\u001f\u007f","~":{}}]`), "/1/~0", "/01")
	f.Add([]byte(`{"a/b":{"":[null,true]},"\u0061":{"\n":1,"\t":{"\"":100e999999999999999999}}}`), "/a~1b//0", "/a")
	f.Add([]byte(nested(MaxDepth+1, "")), "", "/0")
	f.Add([]byte(`{"a":1,"\u0061":2}`), "/a", "/a")
	f.Fuzz(func(t *testing.T, body []byte, first, second string) {
		a, _ := ParsePointer(min(first, second))
		b, _ := ParsePointer(max(first, second))
		original := bytes.Clone(body)
		sum := Fingerprint(body, []Pointer{b, a})
		picked, err := Pick(body, []Pointer{a, b})
		if !bytes.Equal(body, original) {
			t.Fatal("the body changed")
		}
		if (err == nil) != acceptable(Trim(body)) {
			t.Fatalf("Pick = %v", err)
		}
		want, whole := "B"+string(body), "B"+string(body)
		if err == nil {
			document := decode(t, Trim(body))
			whole = "J" + canonical(document)
			if want = records(t, document, map[Pointer]jsontext.Value{a: picked[0], b: picked[1]}); want == "" {
				want = whole
			}
		}
		if !bytes.Equal(sum, hashed(want)) || !bytes.Equal(Fingerprint(body, nil), hashed(whole)) {
			t.Fatalf("the fingerprints are not those of %q and %q", want, whole)
		}
	})
}

// records checks what was picked, and gives the input of the hash if any of it is present.
func records(t *testing.T, document any, picked map[Pointer]jsontext.Value) string {
	input, anyPresent := "P", false
	for _, p := range slices.SortedFunc(maps.Keys(picked), func(a, b Pointer) int { return strings.Compare(a.String(), b.String()) }) {
		value, present := follow(document, p)
		if present != (picked[p] != nil) || present && !reflect.DeepEqual(decode(t, picked[p]), value) {
			t.Fatalf("picked %q at %q, want %v", picked[p], p, value)
		}
		input += fmt.Sprintf("%d:%s", len(p.String()), p)
		if present {
			input, anyPresent = input+canonical(value), true
		}
		input += "\n"
	}
	if !anyPresent {
		return ""
	}
	return input
}

var hugeExponent = regexp.MustCompile(`[eE][+-]?0*[1-9]\d{4}`)

func FuzzScalar(f *testing.F) {
	for _, seed := range []string{"-0.250", " 1E+2\r\n", "1e999", "1e1000", "1e-999", "12e-1000", "0e99999", `"a\u00e9"`, `"a" "b"`, "true", "null", "01"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var want string
		var has bool
		if acceptable(Trim(raw)) {
			switch v := decode(t, Trim(raw)).(type) {
			case string, bool:
				want, has = fmt.Sprint(v), true
			case json.Number:
				want, has = writtenOut(string(v))
			}
		}
		if got, ok := Text(raw); ok != has || ok && got != want {
			t.Fatalf("Text = %q, %v, want %q, %v", got, ok, want, has)
		}
	})
}

func writtenOut(number string) (text string, fits bool) {
	if canonicalNumber(number) == "0" {
		return "0", true
	}
	if hugeExponent.MatchString(canonicalNumber(number)) {
		return "", false
	}
	exact, _ := new(big.Rat).SetString(canonicalNumber(number))
	places, _ := exact.FloatPrec()
	text = exact.FloatString(places)
	return text, len(strings.NewReplacer("-", "", ".", "").Replace(text)) <= maxDigits
}

// Work that grew with the square of the size would take hours on these, or copy terabytes.
func TestLargeBodiesCostInProportion(t *testing.T) {
	const size = 1 << 20
	var members strings.Builder
	for i := 0; members.Len() < size; i++ {
		fmt.Fprintf(&members, `"\u0061%d":0,`, size-i)
	}
	for name, body := range map[string]string{
		"deep":     strings.Repeat(`{"b":0,"a":`, MaxDepth) + `"` + strings.Repeat(`\n`, size/2) + `"` + strings.Repeat("}", MaxDepth),
		"too deep": strings.Repeat("[", size),
		"elements": "[" + strings.Repeat("1,", size/2) + "1]",
		"members":  "{" + members.String() + `"a":0}`,
		"exponent": "10e" + strings.Repeat("9", size),
		"zeros":    "0." + strings.Repeat("0", size) + "1",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		Fingerprint([]byte(body), pointers(t, "/absent"))
		Text([]byte(body))
		runtime.ReadMemStats(&after)
		if perByte := (after.TotalAlloc - before.TotalAlloc) / uint64(len(body)); perByte > 100 {
			t.Errorf("%s: %d bytes allocated for each byte of the body", name, perByte)
		}
	}
}
