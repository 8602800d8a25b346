package jsondoc

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"
)

func pointers(t testing.TB, texts ...string) []Pointer {
	t.Helper()
	var parsed []Pointer
	for _, text := range texts {
		p, err := ParsePointer(text)
		if err != nil || p.String() != text {
			t.Fatalf("ParsePointer(%q) = %q, %v", text, p, err)
		}
		parsed = append(parsed, p)
	}
	return parsed
}

func nested(depth int, inner string) string {
	return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
}

func TestCheck(t *testing.T) {
	for _, body := range []string{`0`, `""`, "\uFEFF\r\n{}\r\n", `[{"a":1},{"a":{"a":1}}]`, `1e999999`, nested(MaxDepth, "1")} {
		if err := Check([]byte(body)); err != nil {
			t.Errorf("Check(%.40q) = %v", body, err)
		}
	}
	for body, want := range map[string]string{
		"":                         "empty",
		"\uFEFF \n":                "empty",
		"\uFEFF\uFEFF1":            "offset 0: invalid character",
		`{} {}`:                    "offset 3: more text",
		`01`:                       "offset 1: more text",
		`{"x":{"a":1,"\u0061":2}}`: `offset 12 ("/x/a"): duplicate`,
		"{\"a\":\"\xff\"}":         `("/a"): invalid UTF-8`,
		`"\ud800 alone"`:           "surrogate",
		`{"a":[1,`:                 "unexpected EOF",
		`[1,]`:                     "invalid character",
		`{"\u001b":x}`:             `("/\x1b")`,
		nested(MaxDepth+1, ""):     "offset 512: nested more than 512",
	} {
		err := Check([]byte(body))
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("Check(%.40q) = %v, want %q", body, err, want)
		}
		if _, picked := Pick([]byte(body), pointers(t, "/a")); picked == nil || picked.Error() != err.Error() {
			t.Errorf("Pick(%.40q) fails with %v, Check with %v", body, picked, err)
		}
	}
}

func TestPointer(t *testing.T) {
	for _, text := range []string{"a", "#/a", "/~", "/~2", "/\xff"} {
		if _, err := ParsePointer(text); err == nil {
			t.Errorf("ParsePointer(%q) succeeded", text)
		}
	}
	if got := Member("a/~1"); got != pointers(t, "/a~1~01")[0] {
		t.Errorf("Member = %q", got)
	}
}

func TestPick(t *testing.T) {
	const doc = `{"a" : [ {"b":1.50} , null ], "":2, "x/~":"s", "\u00e9":true, "0":3}`
	for text, want := range map[string]string{
		"": doc, "/a": `[ {"b":1.50} , null ]`, "/a/0/b": "1.50", "/a/1": "null", "/": "2", "/x~1~0": `"s"`, "/é": "true", "/0": "3",
		"/b": "", "/s": "", "/a/2": "", "/a/-": "", "/a/01": "", "/a/+1": "", "/a/": "", "/a/1/0": "", "/a/99999999999999999999": "",
	} {
		got, err := Pick([]byte("\uFEFF "+doc+"\n"), pointers(t, text, "/0", text))
		if err != nil || string(got[0]) != want || string(got[1]) != "3" || string(got[2]) != want || (got[0] == nil) != (want == "") {
			t.Errorf("Pick(%q) = %q, %v, want %q", text, got, err, want)
		}
	}
	body := []byte(`[1,2]`)
	got, _ := Pick(body, pointers(t, "/0"))
	if &got[0][0] != &body[1] || cap(got[0]) != 1 {
		t.Error("a value must be a slice of the body that append cannot grow into it")
	}
}

func TestDecimal(t *testing.T) {
	for number, want := range map[string]string{
		"1e2": "100", "100.0": "100", "-0": "0", "-0.0e99999999999999999999": "0", "\uFEFF7\n": "7", "1E+0002": "100",
		"-12.50": "-12.5", "0.0120": "0.012", "120e-3": "0.12", "0.05e2": "5", "10.01e1": "100.1",
		"9007199254740993": "9007199254740993",
		"-1e999":           "-1" + strings.Repeat("0", 999),
		"1e-999":           "0." + strings.Repeat("0", 998) + "1",
		"1" + strings.Repeat("0", 5000) + "e-5000": "1",
	} {
		text, whole, err := Decimal([]byte(number))
		if err != nil || text != want || whole == strings.Contains(want, ".") {
			t.Errorf("Decimal(%.40q) = %.40q, %v, %v", number, text, whole, err)
		}
	}
	for want, numbers := range map[error][]string{
		errNotNumber: {"", "-", "+1", "01", "1.", ".5", "1e", "1 2", `"1"`, "null", "NaN"},
		errTooLong:   {"1e1000", "1e-1000", "1e9223372036854775807", "1e-9223372036854775808", "1e99999999999999999999", "1." + strings.Repeat("1", 1000)},
	} {
		for _, number := range numbers {
			if _, _, err := Decimal([]byte(number)); !errors.Is(err, want) {
				t.Errorf("Decimal(%.40q) = %v, want %v", number, err, want)
			}
		}
	}
}

func TestText(t *testing.T) {
	for v, want := range map[string]string{`""`: "", `"\u00e9\n"`: "é\n", `"1.0"`: "1.0", "1.0": "1", "true": "true", "\uFEFFfalse\n": "false"} {
		if got, ok := Text([]byte(v)); !ok || got != want {
			t.Errorf("Text(%q) = %q, %v", v, got, ok)
		}
	}
	for _, v := range []string{"", "null", "{}", "[1]", `"open`, `"a"b`, "truer", "1e1000"} {
		if got, ok := Text([]byte(v)); ok || got != "" {
			t.Errorf("Text(%q) = %q, %v", v, got, ok)
		}
	}
}

// These values are in users' databases. Each was computed by another program from the input shown beside it.
func TestFingerprintGolden(t *testing.T) {
	for _, c := range []struct {
		body    string
		compare []string
		want    string
	}{
		{ // J{"a":[1e2,7e0,-25e-2,0,true,false,null],"b":{}}
			`{"b": {}, "a": [100, 7, -0.250, -0.0, true, false, null]}`, nil,
			"01525d8c03425df06c2b6fed6a9ebcb6af33288df42a79a088e4fbf0ec6946cadc",
		},
		{ // J{"\r":"\u001f\b\t\n\f\"\\/<(U+007F)(U+2028)é","😀":0,"(U+FB33)":0}
			`{"\ufb33":0,"\ud83d\ude00":0,"\u000d":"\u001F\u0008\u0009\u000a\u000c\u0022\u005c\/\u003c\u007f\u2028\u00e9"}`, nil,
			"011979baf5b19a1a3323e584e7e92253035b403237a323a746babfa191c83759dd",
		},
		{ // J1e100000000000000000000
			`10e99999999999999999999`, nil,
			"0174cdbc13dd7ada4b7ae37bf4e18520af70702bf19e49f1672382b87315278869",
		},
		{ // P2:/a1e0\n2:/b\n2:/cnull\n
			`{"a":1,"c":null,"d":2}`, []string{"/c", "/a", "/b", "/a"},
			"0197574eda66cd338ce8f00423cbd333094c62fc23c037f0b15740ce0cc3c2c38d",
		},
		{`not json`, nil, "010114130e208b653897b132e15fba1682e5a4721b9ccd133747592462e14759aa"}, // Bnot json
		{``, nil, "01df7e70e5021544f4834bbee64a9e3789febc4be81470df629cad6ddb03320a5c"},         // B
	} {
		if got := hex.EncodeToString(Fingerprint([]byte(c.body), pointers(t, c.compare...))); got != c.want {
			t.Errorf("Fingerprint(%s) = %s, want %s", c.body, got, c.want)
		}
	}
}

func TestFingerprintEquality(t *testing.T) {
	nines := strings.Repeat("9", 1<<20)
	// Each entry is a body followed by its pointers. Entries are equal within a class and differ between classes.
	classes := [][][]string{
		{{"100"}, {"100.0"}, {"1e2"}, {"\uFEFF1000E-1\r\n"}, {"100", "/typo"}},
		{{"101", "/typo"}}, {{`"100"`}}, {{"-100"}},
		{{"9007199254740992"}}, {{"9007199254740993"}},
		{{"10e" + nines}, {"1e1" + strings.Repeat("0", len(nines))}}, {{"1e" + nines}},
		{{"[1,2]"}}, {{"[2,1]"}}, {{"[12]"}}, {{"[[1],2]"}},
		{{`"é"`}, {`"\u00E9"`}}, {{`"e\u0301"`}},
		{{`{"a":1,"a":1}`}, {`{"a":1,"a":1}`, "/a"}}, {{`{"a":1, "a":1}`}}, {{"\uFEFF" + `{"a":1,"a":1}`}},
		{{nested(MaxDepth, "1")}, {nested(MaxDepth, "1.0")}},
		{{nested(MaxDepth+1, "1")}}, {{nested(MaxDepth+1, "1.0")}},
		{{`{"a":1}`}}, {{`{"a":1}`, ""}},
		{{`{"a":1}`, "/a"}, {`{"t":2,"a":1.0}`, "/a", "/a"}}, {{`{"b":1}`, "/b"}},
		{{`{"a":1}`, "/a", "/b"}, {`{"a":1}`, "/b", "/a"}}, {{`{"a":1}`, "/a", "/c"}},
		{{`{"b":1}`, "/a", "/b"}}, {{`{"a":1,"b":null}`, "/a", "/b"}},
	}
	seen := map[string]int{}
	for i, class := range classes {
		want := Fingerprint([]byte(class[0][0]), pointers(t, class[0][1:]...))
		if j, ok := seen[string(want)]; ok {
			t.Errorf("%.40q equals %.40q", class[0], classes[j][0])
		}
		seen[string(want)] = i
		for _, entry := range class[1:] {
			if !bytes.Equal(Fingerprint([]byte(entry[0]), pointers(t, entry[1:]...)), want) {
				t.Errorf("%.40q differs from %.40q", entry, class[0])
			}
		}
	}
}

const message = `{"id":"evt_3PqL8a2eZvKYlo2C","type":"payment.succeeded","created":1767225600,"data":{"object":{"account":7,` +
	`"amount":1250.50,"currency":"eur","note":"caf\u00e9 order","tags":["web","card"],"captured":true,"refund":null}},"livemode":false}`

func BenchmarkMessage(b *testing.B) {
	body, parts := []byte(message), pointers(b, "/id", "/data/object/amount")
	for name, run := range map[string]func(){
		"Check":            func() { _ = Check(body) },
		"Pick":             func() { _, _ = Pick(body, parts) },
		"Fingerprint":      func() { Fingerprint(body, nil) },
		"FingerprintParts": func() { Fingerprint(body, parts) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}

func BenchmarkFingerprintLarge(b *testing.B) {
	digits := strings.Repeat("9", 1<<20)
	for name, text := range map[string]string{
		"Deep":     strings.Repeat(`{"b":0,"a":`, MaxDepth) + `"` + digits + `"` + strings.Repeat("}", MaxDepth),
		"Exponent": "10e" + digits,
		"Wide":     "[" + strings.Repeat("1,", 1<<19) + "1]",
	} {
		b.Run(name, func(b *testing.B) {
			body := []byte(text)
			b.ReportAllocs()
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				Fingerprint(body, nil)
			}
		})
	}
}
