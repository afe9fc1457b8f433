package layers

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
)

// LMHeadConfig describes a head that is tied to no [Embedding].
type LMHeadConfig struct {
	// Weights is vocabulary × hidden.
	Weights   Weights
	Precision Precision
}

// NewLMHead is a [Column] layer from hidden activations to the vocabulary,
// whose logits are float32 whatever the activations are.
//
// If it is quantised as it loads, up to 16 columns that hardly vary from row to row keep their
// values: the features that meet them tend to be huge.
func NewLMHead(r *mesh.Rank, c LMHeadConfig) *Linear {
	f := weightFormats("layers.Precision's QuantVocabulary", c.Precision.QuantVocabulary)
	f.activations = c.Precision.Activations
	head := splitLinear(core.Inside(r), LinearConfig{Split: Column}, f, c.Weights)
	head.result, head.head = dtype.F32, true
	if rank := head.rank; f.weights.Present() && core.Inside(c.Weights.Weight).Stored == nil && mesh.Device(rank.Kind) != mesh.Meta {
		head.outliers = loadOutliers(rank, core.Inside(c.Weights.Weight), head.packed.held(rank), head.in.held(rank))
	}
	return head
}
