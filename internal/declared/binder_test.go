package declared

import (
	"encoding/json/jsontext"
	"fmt"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/sqltext"
)

func TestAWholeNumberIsAnIntegerHoweverItIsSpelled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64().Filter(func(n int64) bool { return n != 0 }).Draw(t, "n")
		zeros := rapid.IntRange(1, 40).Draw(t, "zeros")
		for _, text := range []string{fmt.Sprint(n), fmt.Sprintf("%d.%0*d", n, zeros, 0), fmt.Sprintf("%d%0*dE-%d", n, zeros, 0, zeros)} {
			for dialect, want := range map[sqltext.Dialect]any{sqltext.SQLite: n, sqltext.Postgres: strconv.FormatInt(n, 10)} {
				if got, err := (binder{dialect}).field(jsontext.Value(text)); got != want || err != nil {
					t.Fatalf("%s gave %#v, %v", text, got, err)
				}
			}
		}
	})
}

var credit = []byte(`{"account": 7001, "amount": 12500}`)

func BenchmarkBind(b *testing.B) {
	run := config.Located[string]{Value: "INSERT INTO ledger VALUES (@job_key, @account, @amount)"}
	s, err := compileScript(config.Handler{SQL: []config.Statement{{Run: run}}}, sqltext.Postgres)
	j, values := &job{Key: "payment-42", Body: credit}, make([]any, 0, 3)
	b.ReportAllocs()
	for b.Loop() && err == nil {
		_, err = s.bind(values, j)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkValidate(b *testing.B) {
	s, err := compileSchema("../../examples/ledger/credit.schema.json")
	b.ReportAllocs()
	for b.Loop() && err == nil {
		err = s.validate(credit)
	}
	if err != nil {
		b.Fatal(err)
	}
}
