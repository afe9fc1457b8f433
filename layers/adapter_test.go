package layers_test

import (
	"math"
	"testing"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/tensor"
)

func wavy(name string, rows, cols int) *tensor.Host {
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(math.Sin(float64(i*i+len(name)))) / 4
	}
	return tensor.NewHost(values, tensor.Shape{rows, cols}).Named(name)
}

// K has no adapter, and several ranks hold V's one head.
func TestAnAdaptersGradientsAreTheSameOnEveryMesh(t *testing.T) {
	meshtest.Gradients(t, func(r *mesh.Rank) ([]*tensor.Tensor, func() *tensor.Tensor) {
		weights := func(name string, rows, cols int) layers.Weights {
			return layers.Weights{Weight: wavy(name+".weight", rows, cols)}
		}
		attention := layers.NewAttention(r, layers.AttentionConfig{
			Heads: 3, KVHeads: 1, HeadDim: 8, Q: weights("q", 24, 40), K: weights("key", 8, 40), V: weights("value", 8, 40), Out: weights("o", 40, 24),
		})
		change := func(module string, outputs, inputs int) layers.LowRank {
			return layers.LowRank{Module: module, A: wavy(module, 3, inputs), B: wavy("b", outputs, 3), Scale: 0.5}
		}
		adapter := ranktest.Must(layers.NewAdapter(r, change("value", 8, 40), change("q", 24, 40), change("o", 40, 24)))
		x, batch := tensor.FromHost(r, wavy("", 5, 40), layers.Hidden()), layers.NewBatch(r, layers.Entry{IDs: make([]int, 5)})
		return append(layers.Train(adapter.Parameters()...), x), func() *tensor.Tensor { return attention.Forward(x, batch) }
	})
}
