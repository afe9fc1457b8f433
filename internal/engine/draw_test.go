package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Callers count their seeds up from zero, so no two of them may share a draw's noise.
func TestNearSeedsSamplesAndPositionsDrawApart(t *testing.T) {
	var seeds []uint64
	for seed := range uint64(50) {
		for sample := range 20 {
			j := NewJob(t.Context(), Request{Choice: Choice{Temperature: 1, Seed: seed, Sample: sample}})
			for position := range 50 {
				seeds = append(seeds, j.sampling(position).Seed)
			}
		}
	}
	slices.Sort(seeds)
	require.Len(t, slices.Compact(seeds), 50*20*50)
}
