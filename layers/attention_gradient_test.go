package layers_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/tensor"
)

func ropeFor(t *testing.T, keys string, width int) layers.Rope {
	var config layers.RopeConfig
	require.NoError(t, json.Unmarshal([]byte("{"+keys+"}"), &config))
	rope, err := config.Rope(width)
	require.NoError(t, err)
	return rope
}

var trainedLengths = []int{7, 1, 4}

// checkGradients holds the gradients of the input, and of the parameters whose values the reference reads
// from these arrays, to float64's differences. Then it compares those of f32 on every mesh, and captured.
func (d design) checkGradients(t *testing.T, typ dtype.Type, arrays ...[]float64) {
	tokens := 0
	for _, n := range trainedLengths {
		tokens += n
	}
	x, weights := drawn(20, tokens*hidden), drawn(21, tokens*hidden)
	loss := func() (sum float64) {
		at := 0
		for _, n := range trainedLengths {
			sum, at = sum+dot(d.reference(x[at:at+n*hidden]), weights[at:]), at+n*hidden
		}
		return sum
	}
	arrays = slices.DeleteFunc(arrays, func(a []float64) bool { return len(a) == 0 })
	ofInput, ofArrays := slopesOf(x, loss), make([]slopes, len(arrays))
	for i, values := range arrays {
		ofArrays[i] = slopesOf(values, loss)
	}
	build := func(r *mesh.Rank) (leaves []*tensor.Tensor, pass func() *tensor.Tensor) {
		for _, p := range layers.Parameters(r) { // of an earlier build on this rank
			p.Free()
		}
		layer, batch, input := d.build(r), packedBatch(r, trainedLengths...), activations(r, typ, x, hidden, layers.Hidden())
		if leaves = []*tensor.Tensor{input}; len(arrays) > 0 {
			leaves = append(leaves, layers.Train(layers.Parameters(r)...)...)
		}
		return leaves, func() *tensor.Tensor { return layer(input, batch) }
	}
	ranktest.Each(t, []mesh.Shape{{1}, {4, 2}}, func(r *mesh.Rank) {
		leaves, pass := build(r)
		_, grads := autograd.Grad(leaves, func() *tensor.Tensor { return weightedSum(pass(), weights) })
		ofInput.check("the input", ranktest.Whole(grads[0]), tolerance(typ, 8))
		found := 0
		for _, p := range layers.Parameters(r) {
			values := ranktest.Must(p.Read())
			for i, array := range arrays {
				if slices.EqualFunc(values, array, func(a float32, b float64) bool { return float64(a) == b }) {
					var grad []float64
					for _, v := range ranktest.Must(p.ReadGradient(leaves, grads)) {
						grad = append(grad, float64(v))
					}
					ofArrays[i].check(fmt.Sprint("array ", i), grad, tolerance(typ, 8))
					found++
				}
			}
		}
		ranktest.Check(found == len(arrays), "%d of %d arrays are parameters", found, len(arrays))
	})
	if typ == dtype.F32 {
		meshtest.Gradients(t, build, meshtest.Options{Shapes: []mesh.Shape{{3}, {7}, {2, 3}}})
	}
}

func TestAttentionGradients(t *testing.T) {
	for name, c := range map[string]layers.AttentionConfig{
		"plain":                           {Heads: 3, HeadDim: 6},
		"groups and rope":                 {Heads: 4, KVHeads: 1, HeadDim: 32, Rope: rope(32, 0)},
		"an encoder":                      {Heads: 2, HeadDim: 4, NonCausal: true, Window: 3, SoftCap: 1.5, Scale: 0.3},
		"norms and a partial rope":        {Heads: 6, KVHeads: 2, HeadDim: 8, Rope: rope(4, 1.1), Window: 4, NormEps: 0.1, NormOffset: 0.5},
		"sinks, and norms over all heads": spanning,
	} {
		t.Run(name, func(t *testing.T) {
			inEachType(t, func(t *testing.T, typ dtype.Type) {
				a := newAttention(c, typ, hidden)
				if name == "plain" { // where K's bias changes nothing, and its gradient is all rounding
					a.k, a.K.Bias = a.k.unbiased(), nil
				}
				fusedLayer := design{func(r *mesh.Rank) forward { return layers.NewAttention(r, a.AttentionConfig).Forward }, a.apply}
				fusedLayer.checkGradients(t, typ, a.q.weight, a.q.bias, a.k.weight, a.v.weight, a.out.weight, a.qNorm, a.kNorm, a.sinks)
			})
		})
	}
}

func TestLatentAttentionGradients(t *testing.T) {
	inEachType(t, func(t *testing.T, typ dtype.Type) {
		noRope := latentConfig{Heads: 1, KeyDim: 5, ValueDim: 3}
		for _, m := range []mla{newMLA(uneven, typ, hidden, 40, 45), newMLA(even, typ, hidden, 0, 32), newMLA(noRope, typ, hidden, 0, 7)} {
			m.design().checkGradients(t, typ, m.qDown.weight, m.qNorm, m.q.weight, m.kvDown.weight, m.kvNorm, m.kvUp.weight, m.out.weight)
		}
	})
}

// The float64 reference has no dynamic rope, so this goes by the layer's own differences.
func TestAttentionGradientsWithADynamicRope(t *testing.T) {
	dynamic := ropeFor(t, `"rope_theta": 10, "max_position_embeddings": 3, "rope_scaling": {"rope_type": "dynamic", "factor": 4}`, 8)
	d := fused(layers.AttentionConfig{Heads: 2, HeadDim: 8, Rope: dynamic}, dtype.F32)
	meshtest.Gradients(t, func(r *mesh.Rank) ([]*tensor.Tensor, func() *tensor.Tensor) {
		layer, batch, x := d.build(r), packedBatch(r, 9, 2), activations(r, dtype.F32, drawn(1, 11*hidden), hidden)
		return []*tensor.Tensor{x}, func() *tensor.Tensor { return layer(x, batch) }
	}, meshtest.Options{Shapes: []mesh.Shape{{2}}})
}

func TestAttentionHasTheSameBitsWhenItIsTracked(t *testing.T) {
	const tokens = 40
	d := fused(spanning, dtype.BF16)
	ranktest.Each(t, []mesh.Shape{{3}}, func(r *mesh.Rank) {
		layer, batch, x := d.build(r), packedBatch(r, tokens), activations(r, dtype.BF16, drawn(1, tokens*hidden), hidden)
		var y *tensor.Tensor
		autograd.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor {
			y = layer(x, batch)
			return weightedSum(y, drawn(2, tokens*hidden))
		})
		ranktest.Same("the result", ranktest.Whole(y), ranktest.Whole(layer(x, batch)))
	})
}

// Each parameter alone is enough for a refusal, but for the last product's, which come after the cache.
func TestNoGradientPassesThroughACache(t *testing.T) {
	a, m := newAttention(spanning, dtype.F32, hidden), newMLA(uneven, dtype.F32, hidden, 40, 45)
	whole := func(r *mesh.Rank) forward { return layers.NewAttention(r, a.AttentionConfig).Forward }
	for _, c := range []struct {
		build   func(*mesh.Rank) forward
		trained *tensor.Host
	}{{whole, a.V.Weight}, {whole, a.Sinks}, {whole, a.KNorm}, {m.build, m.Q.Weight}, {m.build, m.KVNorm}, {m.build, m.KVUp.Weight}} {
		ranktest.Refused(t, func(r *mesh.Rank) {
			layer, batch, x := c.build(r), cachedToken(r), tensor.Zeros(r, dtype.F32, tensor.Shape{1, hidden})
			trained := slices.DeleteFunc(layers.Parameters(r), func(p *layers.Parameter) bool {
				return !slices.Equal(ranktest.Must(p.Read()), tensor.Values[float32](c.trained))
			})
			autograd.Grad(layers.Train(trained...), func() *tensor.Tensor { return weightedSum(layer(x, batch), drawn(1, hidden)) })
		}, "Attention: no gradient passes through a KV cache", "NewBatch")
	}
}

// The weights of a softmax add up to 1, so V's bias has one gradient however large the scores are.
// That holds only if the backward pass rounds Q and K as the forward one did.
func TestAttentionGradientsWithLargeScores(t *testing.T) {
	const tokens = 20
	a := newAttention(layers.AttentionConfig{Heads: 2, HeadDim: 32, Rope: rope(32, 0)}, dtype.BF16, hidden)
	ranktest.Each(t, []mesh.Shape{{1}}, func(r *mesh.Rank) {
		batch, x := packedBatch(r, tokens), activations(r, dtype.BF16, drawn(1, tokens*hidden), hidden)
		gradient := func(scale float32) []float64 {
			c := a.AttentionConfig
			c.Scale, c.V.Bias = scale, ranktest.Host(dtype.BF16, drawn(3, 64), 64).Named(fmt.Sprint(scale))
			layer := layers.NewAttention(r, c)
			bias := slices.DeleteFunc(layers.Parameters(r), func(p *layers.Parameter) bool { return p.Name() != c.V.Bias.Name() })
			_, grads := autograd.Grad(layers.Train(bias...), func() *tensor.Tensor { return weightedSum(layer.Forward(x, batch), drawn(2, tokens*hidden)) })
			return ranktest.Whole(grads[0])
		}
		ranktest.Near("the gradient of V's bias", gradient(40), gradient(0.1), tolerance(dtype.BF16, 4))
	})
}

func bothLayers() []design {
	return []design{fused(spanning, dtype.F32), newMLA(uneven, dtype.F32, hidden, 40, 45).design()}
}

// A replica may get no tokens.
func TestAttentionGradientsOfNoTokensAreZeros(t *testing.T) {
	designs := bothLayers()
	ranktest.Each(t, []mesh.Shape{{1}, {4, 2}}, func(r *mesh.Rank) {
		first, second := designs[0].build(r), designs[1].build(r)
		batch, x := packedBatch(r), tensor.Zeros(r, dtype.F32, tensor.Shape{0, hidden})
		_, grads := autograd.Grad(layers.Train(layers.Parameters(r)...), func() *tensor.Tensor {
			return weightedSum(tensor.Add(first(x, batch), second(x, batch)), nil)
		})
		for i, g := range grads {
			got := ranktest.Whole(g)
			ranktest.Same(fmt.Sprint("gradient ", i), got, make([]float64, len(got)))
		}
	})
}

func TestAttentionCanBeRecomputed(t *testing.T) {
	const tokens = 12
	designs := bothLayers()
	ranktest.Each(t, []mesh.Shape{{3}}, func(r *mesh.Rank) {
		for _, d := range designs {
			layer, batch, x := d.build(r), packedBatch(r, 7, 5), activations(r, dtype.F32, drawn(1, tokens*hidden), hidden)
			leaves := append(layers.Train(layers.Parameters(r)...), x)
			pass := func(in ...*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{layer(in[0], batch)} }
			_, want := autograd.Grad(leaves, func() *tensor.Tensor { return weightedSum(pass(x)[0], drawn(2, tokens*hidden)) })
			_, got := autograd.Grad(leaves, func() *tensor.Tensor { return weightedSum(autograd.Recompute(r, pass, x)[0], drawn(2, tokens*hidden)) })
			for i := range want {
				ranktest.Same(fmt.Sprint("gradient ", i), ranktest.Whole(got[i]), ranktest.Whole(want[i]))
			}
		}
	})
}
