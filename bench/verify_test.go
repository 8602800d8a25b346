package main

import (
	"slices"
	"testing"
)

func TestWrongEffectsAreCaught(t *testing.T) {
	credits := []credit{{Key: "a", Account: 1, Amount: 5}, {Key: "b", Account: 1, Amount: 7}, {Key: "refused", Amount: -1}}
	a, b := effect{key: "a", account: 1, amount: 5}, effect{key: "b", account: 1, amount: 7}
	if err := checkEffects(credits, []effect{b, a}); err != nil {
		t.Errorf("the right effects: %v", err)
	}
	for name, effects := range map[string][]effect{
		"lost":             {a},
		"doubled":          {a, b, b},
		"lost and doubled": {a, a},
		"altered":          {a, {key: "b", account: 1, amount: 8}},
		"refused":          {a, b, {key: "refused", amount: -1}},
	} {
		if checkEffects(credits, effects) == nil {
			t.Errorf("%s: passed", name)
		}
	}
	if checkBalances([]effect{a, b}, []int64{0, 12}) != nil || checkBalances([]effect{a, b}, []int64{5, 7}) == nil {
		t.Error("balances were misjudged")
	}
}

func TestWorkIsAsDescribed(t *testing.T) {
	w := work{Duplicates: true}
	credits := w.credits(1, 1000)
	if !slices.Equal(credits, w.credits(1, 1000)) || credits[0].Key == w.credits(2, 1)[0].Key {
		t.Error("credits do not follow from the seed")
	}
	if size := len(credits[0].body()); size < 240 || size > 260 {
		t.Errorf("a body has %d bytes, want about 250", size)
	}
	if got := len(w.deliveries(credits)); got != 1999 {
		t.Errorf("%d deliveries, want each credit but the last twice", got)
	}
	if got := countIf(work{Refusals: true}.credits(1, 1000), credit.refused); got != 100 {
		t.Errorf("%d of 1,000 credits are refused, want 100", got)
	}
}
