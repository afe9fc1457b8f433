package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/need"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// BenchmarkDraw is all that a decode step does with its logits, when each row has one setting
// and 1,000 tokens behind it. Every figure includes one copy of the logits, which renews them.
func BenchmarkDraw(b *testing.B) {
	settings := []struct {
		name string
		Choice
	}{
		{"greedy", Choice{}},
		{"temperature", Choice{Temperature: 0.8}},
		{"top-p", Choice{Temperature: 0.8, TopP: 0.9}},
		{"min-p", Choice{Temperature: 0.8, MinP: 0.05}},
		{"penalties", Choice{Repetition: 1.1, Frequency: 0.1}},
		{"mask", Choice{}},
		{"logprobs", Choice{Measures: true}},
		{"top-logprobs", Choice{Measures: true, TopLogProbs: MaxTop}},
		{"hook", Choice{Hook: func([]int, []float32) {}}},
	}
	for _, device := range []mesh.Device{mesh.CPU, mesh.CUDA} {
		for _, rows := range []int{1, 32} {
			for _, s := range settings {
				b.Run(fmt.Sprintf("%s/rows=%d/%s", device, rows, s.name), func(b *testing.B) {
					if device == mesh.CUDA {
						need.GPU(b)
					}
					require.NoError(b, mesh.Run(b.Context(), mesh.Config{Device: device}, func(r *mesh.Rank) error {
						return timeDraws(b, r, rows, s.Choice, s.name == "mask")
					}))
				})
			}
		}
	}
}

// Each row's mask is its own and is random, which is the slowest kind.
func timeDraws(b *testing.B, r *mesh.Rank, rows int, c Choice, masked bool) (err error) {
	const vocabulary = 128_256
	rng, jobs, masks := rand.New(rand.NewPCG(1, 1)), make([]*Job, rows), make([][]uint64, rows)
	for i := range jobs {
		jobs[i] = NewJob(b.Context(), Request{Prompt: []int{0}, Limit: 2000, Choice: c})
		for range 1000 {
			jobs[i].ids = append(jobs[i].ids, rng.IntN(vocabulary))
		}
		for masked && len(masks[i]) < vocabulary/64 {
			masks[i] = append(masks[i], rng.Uint64())
		}
	}
	shape, d := tensor.Shape{rows, vocabulary}, NewDrawer(r, rows)
	fresh, logits := tensor.MulScalar(tensor.Normal(r, dtype.F32, shape, 1), 3), tensor.Zeros(r, dtype.F32, shape)
	renew := tensor.Capture(r, func() { tensor.Assign(logits, fresh) })
	var draws []Draw
	var drawn []Drawn
	for i := -1; i < b.N && err == nil; i++ {
		if draws = draws[:0]; i == 0 {
			b.ResetTimer()
		}
		for row, j := range jobs {
			draws = j.draws(draws, nil, 1)
			draws[row].edits.allowed = masks[row]
		}
		d.Set(draws)
		renew.Replay()
		d.Replay(logits)
		drawn, err = d.Read(drawn[:0])
	}
	b.StopTimer()
	return err
}
