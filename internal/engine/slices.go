package engine

import (
	"maps"
	"slices"
)

func column[T, V any](items []T, get func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = get(item)
	}
	return values
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for i, item := range items {
		if keep(item) {
			if kept == nil {
				kept = make([]T, 0, len(items)-i)
			}
			kept = append(kept, item)
		}
	}
	return kept
}

func sortedKeys[K comparable, V any](m map[K]V, compare func(a, b K) int) []K {
	return slices.SortedFunc(maps.Keys(m), compare)
}
