package models_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

// The seeds count up from zero, as callers' do. Each count is allowed five standard deviations.
func TestTokensFollowTheProbabilitiesOfTransformers(t *testing.T) {
	const draws, temperature, topK = 1500, 0.7, 6
	want := expected(t, "llama")
	ranktest.Configs(t, []mesh.Shape{{2}}, func(t *testing.T, config mesh.Config) {
		m := load(t, folder("llama"), inFloat32(config))
		var streams []*models.Stream
		for seed := range uint64(draws) {
			streams = append(streams, start(t.Context(), t, m, models.Request{IDs: want.PromptIDs[:1], MaxTokens: 1, Temperature: temperature, TopK: topK, Seed: seed}))
		}
		counts := make([]float64, m.Vocabulary())
		for _, stream := range streams {
			got, err := stream.Result()
			require.NoError(t, err)
			counts[got.IDs[0]]++
		}
		logits := want.logits[:m.Vocabulary()]
		floor, weights, total := slices.Sorted(slices.Values(logits))[len(logits)-topK], make([]float64, len(logits)), 0.0
		for id, logit := range logits {
			if logit >= floor {
				weights[id] = math.Exp(float64(logit) / temperature)
				total += weights[id]
			}
		}
		for id, weight := range weights {
			p := weight / total
			require.InDelta(t, draws*p, counts[id], 5*math.Sqrt(draws*p*(1-p)), "token %d", id)
		}
	})
}

func TestASeedGivesTheSameTokensOnEveryMeshAndDevice(t *testing.T) {
	prompt := expected(t, "llama").PromptIDs
	requests := []models.Request{
		{Temperature: 0.8}, {Temperature: 0.8, Seed: 1}, {Temperature: 1.5, TopP: 0.9}, {Temperature: math.MaxFloat64, TopK: 20, TopP: 0.7},
	}
	all := func(m *models.Model) (ids [][]int) {
		for _, r := range requests {
			r.IDs, r.MaxTokens, r.IgnoreEOS = prompt, 24, true
			ids = append(ids, generate(t, m, r).IDs)
		}
		return ids
	}
	want := all(load(t, folder("llama"), models.Options{}))
	require.NotEqual(t, want[0], want[1])
	ranktest.Configs(t, []mesh.Shape{{1}, {3}, {2, 2}}, func(t *testing.T, config mesh.Config) {
		require.Equal(t, want, all(load(t, folder("llama"), inFloat32(config))))
	})
}

func TestTheLeastTemperatureIsGreedy(t *testing.T) {
	want := expected(t, "llama")
	r := want.greedy()
	r.Temperature, r.TopK = math.SmallestNonzeroFloat64, math.MaxInt
	require.Equal(t, want.GreedyIDs, generate(t, load(t, folder("llama"), models.Options{}), r).IDs)
}

// filled sets the first values of a bf16 or f32 tensor.
func filled(name string, count int, value float32) edit {
	return weights(func(w tensors) {
		bits, tensor := math.Float32bits(value), w[name]
		element := []byte{byte(bits), byte(bits >> 8), byte(bits >> 16), byte(bits >> 24)}
		if tensor.DType == "BF16" {
			element = element[2:]
		}
		tensor.Data = slices.Clone(tensor.Data)
		copy(tensor.Data, bytes.Repeat(element, count))
		w[name] = tensor
	})
}

func TestLogitsThatAreNotFiniteAreAnError(t *testing.T) {
	huge := edited(t, "llama", filled("model.layers.0.mlp.down_proj.weight", 40, 1e9))
	for name, c := range map[string]struct {
		dir        string
		activation dtype.Type
		wire       ccl.Wire
		want       string
	}{
		"f16 activations": {huge, dtype.F16, ccl.Plain, "--dtype"},
		"an f16 wire":     {huge, dtype.F32, ccl.F16, "--wire"},
		"a NaN weight":    {edited(t, "llama", filled("model.norm.weight", 1, float32(math.NaN()))), dtype.F32, ccl.Plain, "a weight that is NaN"},
	} {
		t.Run(name, func(t *testing.T) {
			ranktest.Configs(t, []mesh.Shape{{2}}, func(t *testing.T, config mesh.Config) {
				m := load(t, c.dir, models.Options{Mesh: config, Precision: layers.Precision{Activations: c.activation}, Collectives: ccl.Defaults{Wire: c.wire}})
				for _, r := range []models.Request{{}, {Temperature: 1}, {Temperature: 1, TopK: 1}, {Temperature: 1, TopP: 0.5}} {
					r.IDs = []int{5, 6, 7}
					got, err := start(t.Context(), t, m, r).Result()
					require.ErrorIs(t, err, models.ErrNotFinite)
					require.ErrorContains(t, err, c.want)
					require.Empty(t, got.IDs)
					require.Empty(t, got.Finish)
				}
			})
		})
	}
	generate(t, load(t, huge, models.Options{}), models.Request{IDs: []int{5, 6, 7}, MaxTokens: 3})
}
