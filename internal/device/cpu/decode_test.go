package cpu_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tensor"
)

// BenchmarkReplayedDecode counts what a whole model's decode step allocates, on
// every goroutine.
func BenchmarkReplayedDecode(b *testing.B) {
	const steps = 50
	ckpt, err := checkpoint.Open("../../../bench/shapes/smollm2-135m", checkpoint.Options{RandomWeights: true})
	require.NoError(b, err)
	defer ckpt.Close()
	var allocations float64
	for b.Loop() {
		require.NoError(b, mesh.Run(b.Context(), mesh.Config{}, func(r *mesh.Rank) error {
			network, err := models.NewNetwork(r, ckpt, layers.Precision{})
			if err != nil {
				return err
			}
			cache := layers.NewCache(r, layers.CacheConfig{Context: 2 * steps})
			batch, entry := cache.DecodeBatch(1), layers.Entry{Sequence: cache.Add(2 * steps), IDs: []int{3}}
			graph := tensor.Capture(r, func() { tensor.ArgMax(ccl.Redistribute(network.Forward(batch))) })
			allocations = countAllocations(steps, func() {
				batch.Set(entry)
				graph.Replay()
			})
			return nil
		}))
	}
	b.ReportMetric(allocations, "allocations/step")
}

// countAllocations is testing.AllocsPerRun, but neither rounds down nor confines
// the program to one core.
func countAllocations(runs int, f func()) float64 {
	f()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range runs {
		f()
	}
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs-before.Mallocs) / float64(runs)
}
