package models_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/tokenizer"
)

// successor is a family whose every token decides the next.
type successor struct {
	table      *layers.Embedding
	vocabulary int
	forward    func(successor, *layers.Batch) *tensor.Tensor
}

func (s successor) Context() int                           { return 100 }
func (s successor) Vocabulary() int                        { return s.vocabulary }
func (s successor) Forward(b *layers.Batch) *tensor.Tensor { return s.forward(s, b) }

func lookUp(s successor, b *layers.Batch) *tensor.Tensor { return b.Outputs(s.table.Forward(b.IDs())) }

// registered gives a folder that loads as a successor with the fixture's
// tokenizer. Its logits are all negative, and a token with no successor ties.
func registered(t *testing.T, next map[int]int, forward func(successor, *layers.Batch) *tensor.Tensor) string {
	models.Register("successor", func(r *mesh.Rank, c *checkpoint.Checkpoint, p layers.Precision) (successor, error) {
		var config struct {
			Vocabulary int `json:"vocab_size"`
		}
		err := c.Config(&config)
		n := config.Vocabulary
		logits := make([]float32, n*n)
		for i := range logits {
			if id, ok := next[i/n]; ok && id == i%n {
				logits[i] = -1
			} else {
				logits[i] = -2
			}
		}
		return successor{layers.NewEmbedding(r, layers.EmbeddingConfig{Table: tensor.NewHost(logits, tensor.Shape{n, n}), Precision: p}), n, forward}, err
	})
	return edited(t, "llama", config(`"model_type": "successor", "architectures": ["SuccessorForConditionalGeneration"]`))
}

func TestARegisteredFamilyGenerates(t *testing.T) {
	dir := registered(t, map[int]int{9: 299, 299: 40, 40: 6}, lookUp)
	ranktest.Configs(t, ranktest.Shapes, func(t *testing.T, config mesh.Config) {
		m := load(t, dir, models.Options{Mesh: config})
		require.Equal(t, 100, m.Context())
		require.Equal(t, []int{299, 40, 6, 0}, generate(t, m, models.Request{IDs: []int{8, 9}, MaxTokens: 4}).IDs)
	})
}

func TestACharacterIsStreamedWhole(t *testing.T) {
	words, err := tokenizer.Load(folder("llama"))
	require.NoError(t, err)
	ids, err := words.Encode("a€b", tokenizer.EncodeOptions{})
	require.NoError(t, err)
	require.Len(t, ids, 6, "the begin token, and one for each byte")
	next := map[int]int{ids[5]: 1}
	for i, id := range ids[1:] {
		next[ids[i]] = id
	}
	m := load(t, registered(t, next, lookUp), models.Options{})
	for maxTokens, want := range map[int][]string{0: {"a", "", "", "€", "b", ""}, 3: {"a", "", "\uFFFD"}} {
		var pieces []string
		for token := range start(t.Context(), t, m, models.Request{IDs: ids[:1], MaxTokens: maxTokens}).Tokens() {
			pieces = append(pieces, token.Text)
		}
		require.Equal(t, want, pieces)
	}
}

func TestAFaultyFamilyFailsEveryRequest(t *testing.T) {
	for want, forward := range map[string]func(successor, *layers.Batch) *tensor.Tensor{
		"logits of shape [2 300] for 1 outputs": func(s successor, b *layers.Batch) *tensor.Tensor { return s.table.Forward(b.IDs()) },
		"a dropped stitch": func(s successor, b *layers.Batch) *tensor.Tensor {
			if b.IDs().Rank().Index(mesh.All) == 1 && b.IDs().Shape()[0] > 1 { // as Load captures a pass of one token
				panic("a dropped stitch")
			}
			return lookUp(s, b)
		},
	} {
		m := load(t, registered(t, nil, forward), models.Options{Mesh: mesh.Config{Shape: mesh.Shape{2}}})
		for range 2 {
			_, err := start(t.Context(), t, m, models.Request{IDs: []int{4, 5}}).Result()
			require.ErrorContains(t, err, want)
		}
	}
}
