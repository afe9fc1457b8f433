package models_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/tokenizer"
)

func score(t *testing.T, m *models.Model, in models.Input) models.Scores {
	t.Helper()
	scores, err := m.Score(t.Context(), in)
	require.NoError(t, err)
	return scores
}

// scoresAs checks the scores of some ids against a float64 log-softmax of their logits.
func scoresAs(t *testing.T, m *models.Model, ids []int, logits []float32) {
	t.Helper()
	want, loss := make([]float64, len(ids)), 0.0
	for i, next := range ids[1:] {
		row, odds := logits[i*m.Vocabulary():][:m.Vocabulary()], 0.0
		for _, v := range row {
			odds += math.Exp(float64(v) - float64(row[next]))
		}
		want[i+1], loss = -math.Log(odds), loss+math.Log(odds)
	}
	got := score(t, m, models.Input{IDs: ids})
	require.Equal(t, ids, got.IDs)
	require.Len(t, got.LogProbs, len(ids))
	require.InDeltaSlice(t, want, got.LogProbs, exact)
	sum, tokens := got.Loss()
	require.Equal(t, len(ids)-1, tokens)
	require.InDelta(t, loss, sum, exact*float64(tokens))
}

// Llama-f16's vocabulary is three units, so from four ranks on some hold none of it.
func TestScoresMatchTransformers(t *testing.T) {
	ranktest.Configs(t, []mesh.Shape{{1}, {2}, {5}, {1, 2}, {2, 3}}, func(t *testing.T, config mesh.Config) {
		for _, fixture := range []string{"llama-f16", "gpt2", "qwen2"} {
			want := expected(t, fixture)
			scoresAs(t, load(t, folder(fixture), inFloat32(config)), want.PromptIDs, want.logits)
		}
	})
}

func TestScoresOfLogitsThatLieInAnyWay(t *testing.T) {
	ids := []int{9, 299, 40, 7, 0}
	for name, placements := range map[string][]tensor.Placement{
		"replicated":   nil,
		"on all ranks": {tensor.Shard(mesh.All, 1)},
		"by rows too":  {tensor.Shard(mesh.Axis0, 0), tensor.Shard(mesh.Axis1, 1)},
		"overlapping":  {tensor.Shard(mesh.Axis0, 1).Ranges(tensor.Range{End: 200}, tensor.Range{Start: 100, End: 300})},
	} {
		t.Run(name, func(t *testing.T) {
			m := load(t, registered(t, map[int]int{9: 299, 299: 40, 40: 6}, func(s successor, b *layers.Batch) *tensor.Tensor {
				return ccl.Redistribute(tensor.MulScalar(lookUp(s, b), 200), placements...)
			}), models.Options{Mesh: mesh.Config{Shape: mesh.Shape{2, 2}}})
			require.InDeltaSlice(t, []float64{0, 0, 0, -200, -math.Log(300)}, score(t, m, models.Input{IDs: ids}).LogProbs, exact)
		})
	}
}

// The 8 Mi logits of a step are 64 rows of this vocabulary, which the inputs must share.
func TestScoresAreMadeInChunks(t *testing.T) {
	const vocabulary = 1 << 17
	most := 0
	models.Register("wide", func(*mesh.Rank, *checkpoint.Checkpoint, layers.Precision) (successor, error) {
		// After id n, id n+1 has as much of the probability as all the others together.
		return successor{vocabulary: vocabulary, forward: func(_ successor, b *layers.Batch) *tensor.Tensor {
			next := tensor.Cast(b.Outputs(tensor.Unsqueeze(tensor.Cast(tensor.AddScalar(b.IDs(), 1), dtype.F32), 1)), dtype.I32)
			most = max(most, next.Shape()[0])
			return tensor.ScatterAdd(tensor.Full(next.Rank(), dtype.F32, next.Shape(), math.Log(vocabulary-1)), 1, next, vocabulary)
		}}, nil
	})
	m := load(t, edited(t, "llama", config(`"model_type": "wide"`)), models.Options{})
	var callers sync.WaitGroup
	for _, n := range []int{100, 65, 64, 1} {
		callers.Go(func() {
			ids := make([]int, n)
			for i := range ids {
				ids[i] = 1000*n + i
			}
			got, err := m.Score(t.Context(), models.Input{IDs: ids})
			if assert.NoError(t, err) {
				assert.InDeltaSlice(t, append([]float64{0}, slices.Repeat([]float64{-math.Ln2}, n-1)...), got.LogProbs, exact)
			}
		})
	}
	callers.Wait()
	require.LessOrEqual(t, most, 64)
}

func TestExactScoresIgnoreRanksAndNeighbours(t *testing.T) {
	dir, in := long(t), models.Input{IDs: randomIDs(1, 530, 300)}
	want := score(t, load(t, dir, onOneThread(dtype.F32)), in)
	m, beside := load(t, dir, inExactMode(3)), expected(t, "llama")
	stream := start(t.Context(), t, m, beside.greedy())
	require.True(t, identical(want.LogProbs, score(t, m, in).LogProbs))
	require.Equal(t, beside.GreedyIDs, ranktest.Must(stream.Result()).IDs)
}

func TestWhatIsScored(t *testing.T) {
	m := load(t, folder("llama"), models.Options{})
	words := ranktest.Must(m.Tokenizer())
	plain := score(t, m, models.Input{Text: "the loom"})
	require.Equal(t, ranktest.Must(words.Encode("the loom", tokenizer.EncodeOptions{})), plain.IDs, "with no chat template")

	messages := []tokenizer.Message{{Role: "user", Content: "Ask"}, {Role: "assistant", Content: "x"}}
	chat := score(t, m, models.Input{Messages: messages})
	require.Equal(t, ranktest.Must(words.EncodeChat(messages, tokenizer.ChatOptions{NoGenerationPrompt: true})), chat.IDs)
	sum, tokens := chat.Loss()
	require.Equal(t, 2, tokens, "the answer, and the end of its turn")
	require.InDelta(t, -chat.LogProbs[len(chat.IDs)-1]-chat.LogProbs[len(chat.IDs)-2], sum, 1e-5)
	require.Empty(t, score(t, m, models.Input{}))

	for want, in := range map[string]models.Input{
		"only one of":                      {Text: "a", IDs: []int{1}},
		"token id 300 is outside":          {IDs: []int{1, 300}},
		"has 5000 tokens, and the context": {IDs: make([]int, 5000)},
	} {
		_, err := m.Score(t.Context(), in)
		require.ErrorContains(t, err, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := m.Score(ctx, models.Input{IDs: []int{1, 2}})
	require.ErrorIs(t, err, context.Canceled)
}

func TestScoresThatAreNotFiniteAreAnError(t *testing.T) {
	m := load(t, edited(t, "gpt2", filled("transformer.ln_f.weight", 1, float32(math.NaN()))), models.Options{})
	_, err := m.Score(t.Context(), models.Input{IDs: []int{1, 2}})
	require.ErrorContains(t, err, "the logits after 1 tokens are NaN or infinite")
}
