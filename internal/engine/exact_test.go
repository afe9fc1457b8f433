package engine_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

// A schedule reads some sequences side by side: the start of each in chunks, and
// the rest a token at a time through a captured step.
type schedule struct{ ranks, sequences, chunk, prefill int }

// logits is the bits of the first sequence's.
func (s schedule) logits(t *testing.T, dir string, length int) (bits []uint32) {
	ckpt, err := checkpoint.Open(dir, checkpoint.Options{})
	require.NoError(t, err)
	defer ckpt.Close()
	require.NoError(t, ranktest.Run(t, mesh.Config{Shape: mesh.Shape{s.ranks}, Exact: true}, func(r *mesh.Rank) {
		network := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{}))
		w := engine.NewWorker(r, network, layers.CacheConfig{Context: length, Sequences: 12})
		rng, ids := rand.New(rand.NewPCG(1, 1)), make([]int, s.sequences*length)
		for i := range ids {
			ids[i] = rng.IntN(network.Vocabulary())
		}
		for at, n := 0, 0; at < length; at += n {
			next := engine.Step{Decode: at >= s.prefill}
			n = max(1, min(s.chunk, s.prefill-at))
			// In reverse, so that the first one's rows move with the batch's size.
			for serial := s.sequences - 1; serial >= 0; serial-- {
				next.Feeds = append(next.Feeds, engine.Feed{
					Serial: serial, Past: at, Prompt: length, IDs: ids[serial*length+at:][:n], Outputs: n,
				})
			}
			next.Draws = make([]engine.Draw, (s.sequences-1)*n)
			logits := make([]float32, n*network.Vocabulary())
			for row := range slices.Chunk(logits, network.Vocabulary()) {
				next.Draws = append(next.Draws, engine.Draw{WantsLogits: true, Logits: row})
			}
			err := w.Run(&next)
			ranktest.Check(err == nil, "%w", err)
			if r.Index(mesh.All) == 0 {
				for _, v := range logits {
					bits = append(bits, math.Float32bits(v))
				}
			}
		}
	}))
	return bits
}

func TestExactLogitsIgnoreBatchesChunksAndDecoding(t *testing.T) {
	const length = 45 // past one page of the cache
	configs, err := filepath.Glob("../../models/testdata/*/config.json")
	require.NoError(t, err)
	require.NotEmpty(t, configs)
	for _, config := range configs {
		dir := filepath.Dir(config)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			want := schedule{ranks: 1, sequences: 1, chunk: length, prefill: length}.logits(t, dir, length)
			require.NotEmpty(t, want)
			for _, s := range []schedule{
				{ranks: 1, sequences: 1, chunk: 1, prefill: 1},
				{ranks: 2, sequences: 9, chunk: 13, prefill: 30}, // a decode batch with padding
				{ranks: 3, sequences: 2, chunk: 2, prefill: 5},
				{ranks: 5, sequences: 4, chunk: length, prefill: length},
			} {
				require.True(t, slices.Equal(want, s.logits(t, dir, length)), "%+v", s)
			}
		})
	}
}
