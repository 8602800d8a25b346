package engine

import (
	"database/sql"
	"encoding/json"
	"math/big"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type charges struct{ Amounts []int }

type invoice struct {
	charges
	Total *big.Int
	Notes map[string]*string
}

func TestACapturedArgumentIsDetached(t *testing.T) {
	for name, build := range map[string]func() (arg any, change func()){
		"raw JSON": func() (any, func()) { v := json.RawMessage("1"); return v, func() { v[0] = '2' } },
		"array":    func() (any, func()) { v := &[2]byte{1}; return v, func() { v[0] = 2 } },
		"nested":   func() (any, func()) { v := [][]int{{1}}; return v, func() { v[0][0] = 2 } },
		"time":     func() (any, func()) { v := epoch; return &v, func() { v = v.Add(time.Hour) } },
		"big.Int":  func() (any, func()) { v := invoice{Total: big.NewInt(5)}; return v, func() { v.Total.SetInt64(6) } },
		"big.Rat":  func() (any, func()) { v := big.NewRat(5, 1); return v, func() { v.SetInt64(6) } },
		"map": func() (any, func()) {
			v := invoice{Notes: map[string]*string{"a": new("x")}}
			return &v, func() { *v.Notes["a"] = "y" }
		},
		"embedded": func() (any, func()) { v := invoice{charges: charges{[]int{1}}}; return v, func() { v.Amounts[0] = 2 } },
	} {
		arg, change := build()
		want, _ := json.Marshal(arg)
		copies, _, err := captureAll([]any{arg})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		change()
		if got, _ := json.Marshal(copies[0]); string(got) != string(want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestNullAndEmptyStayApart(t *testing.T) {
	args := []any{nil, []byte(nil), []byte{}, []int(nil), []int{}, (*int)(nil), map[string]int{}}
	got, _, err := captureAll(append(args, (*sql.NullInt64)(nil)))
	if err != nil || !reflect.DeepEqual(got, append(args, nil)) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestACaptureEqualsItsArgument(t *testing.T) {
	type document struct {
		Name  string
		Raw   []byte
		Grid  [2][]int16
		Index map[string][]*int64
	}
	rapid.Check(t, func(t *rapid.T) {
		arg := rapid.Make[document]().Draw(t, "argument")
		got, size, err := captureAll([]any{arg})
		if err != nil || !reflect.DeepEqual(got[0], arg) || size < len(arg.Name)+len(arg.Raw) {
			t.Fatalf("got %#v of size %d, %v", got, size, err)
		}
	})
}
