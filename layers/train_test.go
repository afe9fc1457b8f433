package layers_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

// trainedShapes has uneven and empty shards, on each axis and on both, and an axis of copies.
var trainedShapes = []mesh.Shape{{1}, {3}, {1, 4}, {2, 2}, {2, 1, 2}}

// checkTrained checks the gradients of a layer's parameters, and of an input of the given shape.
func checkTrained(t *testing.T, shape tensor.Shape, placement tensor.Placement, build func(*mesh.Rank) func(*tensor.Tensor) *tensor.Tensor) {
	t.Helper()
	input := ranktest.Host(dtype.F32, ranktest.Random(7, shape[0]*shape[1]*shape[2], dtype.F32), shape...)
	meshtest.Gradients(t, func(r *mesh.Rank) ([]*tensor.Tensor, func() *tensor.Tensor) {
		forward, x := build(r), tensor.FromHost(r, input, placement)
		return append(layers.Train(layers.Parameters(r)...), x), func() *tensor.Tensor { return forward(x) }
	}, meshtest.Options{Shapes: trainedShapes})
}

func TestLinearGradients(t *testing.T) {
	a, b := newDense(1, dtype.BF16, 70, 40), newDense(2, dtype.F32, 33, 40).unbiased()
	for split, placement := range []tensor.Placement{layers.Column: layers.Hidden(), layers.Row: tensor.Shard(mesh.Axis0, -1).Unit(32)} {
		checkTrained(t, tensor.Shape{2, 3, 40}, placement, func(r *mesh.Rank) func(*tensor.Tensor) *tensor.Tensor {
			l := layers.NewLinear(r, layers.LinearConfig{Split: layers.Split(split)}, a.Weights, b.Weights)
			return func(x *tensor.Tensor) *tensor.Tensor {
				each := l.ForwardEach(x)
				return tensor.Concat(2, ccl.Redistribute(each[0]), ccl.Redistribute(each[1]))
			}
		})
	}
}

func TestMLPGradients(t *testing.T) {
	gate, up, down := newDense(1, dtype.F32, 40, 33), newDense(2, dtype.F32, 40, 33), newDense(3, dtype.F32, 33, 40)
	for a := layers.SiLU; a <= layers.ReLUSquared; a++ {
		checkTrained(t, tensor.Shape{1, 3, 33}, layers.Hidden(), func(r *mesh.Rank) func(*tensor.Tensor) *tensor.Tensor {
			c := layers.MLPConfig{Up: up.Weights, Down: down.Weights, Activation: a}
			if a%2 == 0 {
				c.Gate = gate.Weights
			}
			return layers.NewMLP(r, c).Forward
		})
	}
}

func TestExpertsGradients(t *testing.T) {
	for _, s := range []mixtureShape{
		{ExpertsConfig: layers.ExpertsConfig{Router: layers.RouterConfig{TopK: 2}}, sharedWidth: 33, sharedGate: true},
		{ExpertsConfig: layers.ExpertsConfig{Router: layers.RouterConfig{TopK: 2, Normalize: true}, Limit: 1, UpOffset: 1}, biased: true, sharedWidth: 8},
		{ExpertsConfig: layers.ExpertsConfig{Router: layers.RouterConfig{TopK: 3, Scoring: layers.Sigmoid, Normalize: true, Scale: 2}}, corrected: true, ungated: true},
	} {
		s.experts, s.hidden, s.width = 4, 34, 40
		m := s.draw(dtype.F32)
		checkTrained(t, tensor.Shape{2, 2, 34}, layers.Hidden(), func(r *mesh.Rank) func(*tensor.Tensor) *tensor.Tensor {
			experts := layers.NewExperts(r, m.ExpertsConfig)
			return func(x *tensor.Tensor) (y *tensor.Tensor) {
				balance := layers.BalancingLoss(r, func() { y = experts.Forward(x) })
				return tensor.Add(ccl.Redistribute(y), balance)
			}
		})
	}
}

func total(y *tensor.Tensor) *tensor.Tensor {
	y = tensor.Cast(ccl.Redistribute(y), dtype.F32)
	return tensor.Sum(tensor.Sum(tensor.Mul(y, tensor.Normal(y.Rank(), dtype.F32, y.Shape(), 1)), 0), 0)
}

func TestAnExpertWithNoTokenHasAZeroGradient(t *testing.T) {
	m := mixtureShape{ExpertsConfig: layers.ExpertsConfig{Router: layers.RouterConfig{TopK: 1}}, experts: 3, hidden: 34, width: 40, biased: true}.draw(dtype.F32)
	ranktest.Each(t, trainedShapes, func(r *mesh.Rank) {
		experts, x := layers.NewExperts(r, m.ExpertsConfig), activations(r, dtype.F32, ranktest.Random(1, 34, dtype.F32), 34, layers.Hidden())
		leaves := layers.Train(layers.Parameters(r)...)
		_, grads := autograd.Grad(leaves, func() *tensor.Tensor { return total(experts.Forward(x)) })
		zeros := 0
		for _, g := range grads {
			if !slices.ContainsFunc(ranktest.Whole(g), func(v float64) bool { return v != 0 }) {
				zeros++
			}
		}
		ranktest.Check(zeros == 2*6, "%d gradients are zero, and two experts have 6 each", zeros)
	})
}

// A frozen weight's transpose must be that of the product itself: (x·Wᵀ)·g is x·(g·W) for every x.
func TestGradientsPassThroughQuantisedWeights(t *testing.T) {
	const outputs, hidden, rows = 100, 96, 3
	w := newDense(1, dtype.F32, outputs, hidden).weight
	for i := range outputs {
		w[i*hidden+41] = 0.25 + float64(i%3)/256 // which a head keeps as floats
	}
	weights := layers.Weights{Weight: ranktest.Host(dtype.F32, w, outputs, hidden)}
	identity := make([]float64, hidden*hidden)
	for i := range hidden {
		identity[i*hidden+i] = 1
	}
	ranktest.Each(t, trainedShapes, func(r *mesh.Rank) {
		for _, f := range []quant.Format{{Type: dtype.FP8E4M3}, {Type: dtype.FP8E4M3, Group: 32}, {Type: dtype.FP4E2M1}} {
			p := layers.Precision{QuantWeights: f, QuantVocabulary: f}
			for _, l := range []*layers.Linear{layers.NewLinear(r, layers.LinearConfig{Precision: p}, weights), layers.NewLMHead(r, layers.LMHeadConfig{Weights: weights, Precision: p})} {
				x := activations(r, dtype.F32, ranktest.Random(2, rows*hidden, dtype.F32), hidden, layers.Hidden())
				_, grads := autograd.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor { return total(l.Forward(x)) })
				held := dense{outputs: hidden, inputs: outputs, bias: make([]float64, hidden)}
				held.weight = ranktest.Whole(l.Forward(activations(r, dtype.F32, identity, hidden, layers.Hidden())))
				want := held.apply(ranktest.Whole(tensor.Normal(r, dtype.F32, tensor.Shape{rows, outputs}, 1)))
				ranktest.Near(fmt.Sprint(f), ranktest.Whole(grads[0]), want, tolerance(dtype.F32, 4))
			}
		}
	})
}

func TestALayerFollowsItsLeaves(t *testing.T) {
	const outputs, inputs = 70, 41
	ranktest.Each(t, trainedShapes, func(r *mesh.Rank) {
		for _, typ := range ranktest.Floats {
			frozen, trained := newDense(1, dtype.BF16, 33, inputs), newDense(2, dtype.BF16, outputs, inputs)
			c := layers.LinearConfig{Precision: layers.Precision{Activations: typ}}
			l, twin := layers.NewLinear(r, c, frozen.Weights, trained.Weights), layers.NewLinear(r, c, trained.Weights)
			all := layers.Parameters(r)
			weight, leaves := all[2], layers.Train(all[2:]...)
			ranktest.Check(len(leaves) == 2 && slices.Equal(leaves, layers.Train(all[2:]...)), "a tied weight and bias have %d leaves", len(leaves))
			step := tensor.Capture(r, func() {
				for _, leaf := range leaves {
					tensor.Assign(leaf, tensor.MulScalar(leaf, 1.001)) // which no bf16 would notice
				}
			})
			step.Replay()
			step.Replay()
			step.Close()
			for _, values := range [][]float64{trained.weight, trained.bias} {
				for i := range values {
					values[i] *= 1.001 * 1.001
				}
			}
			got := ranktest.Must(weight.Read())
			ranktest.Check(ranktest.Distance(got, trained.weight) < 1e-6, "the parameter is not its master")

			values := ranktest.Random(3, 2*inputs, typ)
			x := activations(r, typ, values, inputs, layers.Hidden())
			each := l.ForwardEach(x)
			ranktest.Near("the frozen part", ranktest.Whole(each[0]), frozen.apply(values), tolerance(typ, 3))
			ranktest.Near("the trained part", ranktest.Whole(each[1]), trained.apply(values), tolerance(typ, 3))
			ranktest.Near("its twin", ranktest.Whole(twin.Forward(x)), trained.apply(values), tolerance(typ, 3))

			other := newDense(4, dtype.F32, outputs, inputs)
			weight.Write(other.Weight)
			ranktest.Same("a leaf after Write", ranktest.Whole(leaves[0]), other.weight)
			for _, p := range all {
				p.Free()
			}
		}
	})
}

func TestAWeightInTwoLayersHasOneGradient(t *testing.T) {
	w := newDense(1, dtype.F32, 40, 40)
	checkTrained(t, tensor.Shape{1, 2, 40}, layers.Hidden(), func(r *mesh.Rank) func(*tensor.Tensor) *tensor.Tensor {
		first, second := layers.NewLinear(r, layers.LinearConfig{}, w.Weights), layers.NewLinear(r, layers.LinearConfig{}, w.Weights)
		return func(x *tensor.Tensor) *tensor.Tensor {
			return second.Forward(ccl.Redistribute(first.Forward(x), layers.Hidden()))
		}
	})
}

func TestTrainingMisuse(t *testing.T) {
	w := newDense(1, dtype.BF16, 64, 64).unbiased()
	input := func(r *mesh.Rank) *tensor.Tensor {
		return tensor.Full(r, dtype.F32, tensor.Shape{2, 64}, math.Pi, layers.Hidden())
	}
	ranktest.Refused(t, func(r *mesh.Rank) {
		layers.NewLinear(r, layers.LinearConfig{Precision: layers.Precision{QuantWeights: quant.Format{Type: dtype.I8}}}, w.Weights)
		layers.Train(layers.Parameters(r)...)
	}, "is quantised", "frozen")
	ranktest.Refused(t, func(r *mesh.Rank) {
		layers.NewLinear(r, layers.LinearConfig{}, w.Weights)
		layers.NewLinear(r, layers.LinearConfig{}, layers.Weights{Weight: w.Weight.Transpose(0, 1)})
		layers.Train(layers.Parameters(r)...)
	}, "held twice")
	ranktest.Refused(t, func(r *mesh.Rank) {
		l, x := layers.NewLinear(r, layers.LinearConfig{}, w.Weights), input(r)
		tensor.Capture(r, func() { l.Forward(x) })
		layers.Train(layers.Parameters(r)...)
	}, "a capture uses it")
	ranktest.Refused(t, func(r *mesh.Rank) {
		l := layers.NewLinear(r, layers.LinearConfig{Precision: layers.Precision{QuantActivations: quant.Format{Type: dtype.I8}}}, w.Weights)
		autograd.Grad(layers.Train(layers.Parameters(r)...), func() *tensor.Tensor { return total(l.Forward(input(r))) })
	}, "QuantActivations")
	ranktest.Refused(t, func(r *mesh.Rank) {
		l, x := layers.NewLinear(r, layers.LinearConfig{}, w.Weights), input(r)
		autograd.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor {
			defer layers.Parameters(r)[0].Write(w.Weight)
			return total(l.Forward(x))
		})
	}, "was saved for a gradient")
	ranktest.Refused(t, func(r *mesh.Rank) {
		layers.NewLinear(r, layers.LinearConfig{}, w.Weights)
		_, _ = layers.Parameters(r)[0].ReadGradient(nil, nil)
	}, "has no gradient")
	ranktest.Refused(t, func(r *mesh.Rank) { layers.BalancingLoss(r, func() {}) }, "ran no layers.Experts")
}
