package layers

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// BalancingLoss calls f, and returns the load-balancing loss of all the [Experts] that it ran, as
// transformers defines it for Mixtral:
//
//	experts × Σ (the share of tokens that chose an expert) × (its mean probability)
//
// The means are over all tokens of all those layers, which must have equally many experts. Even
// routing gives TopK. A [Sigmoid] router's probabilities are its scores over their sum.
func BalancingLoss(r *mesh.Rank, f func()) *tensor.Tensor {
	const op = "layers.BalancingLoss"
	rank := core.Inside(r)
	if rank.Routed != nil {
		core.PanicMisuse("%s is not possible inside another", op)
	}
	var sums *core.Tensor // of the probabilities, above the counts
	tokens, taping := 0, rank.Taping()
	rank.Routed = func(rows int, own *core.Tensor) {
		if rank.Taping() != taping {
			core.PanicMisuse("%s: a router ran off the tape, so no gradient could reach it: call this inside autograd.Grad, and do not recompute experts", op)
		}
		if tokens += rows; sums != nil {
			defer sums.Free()
			if own.Shape[1] != sums.Shape[1] {
				core.PanicMisuse("%s: one layer has %d experts, and another %d", op, sums.Shape[1], own.Shape[1])
			}
			own = core.Inside(tensor.Add(handle(sums), handle(own)))
		}
		sums = own.Retain()
	}
	defer func() { rank.Routed = nil }()
	if f(); sums == nil {
		core.PanicMisuse("%s: the function ran no layers.Experts", op)
	}
	defer sums.Free()
	s := rank.Enter()
	means := tensor.MulScalar(handle(sums), 1/float32(max(tokens, 1)))
	products := tensor.Mul(tensor.Slice(means, 0, 0, 1), tensor.Slice(means, 0, 1, 2))
	return handle(s.Return(core.Inside(tensor.MulScalar(tensor.Sum(tensor.Sum(products, 1), 0), float32(sums.Shape[1])))))
}

// report tells a [BalancingLoss] of each expert's total probability, and how often it was chosen.
func (g *router) report(logits, routing *core.Tensor) {
	probabilities, experts := g.scores(logits), g.op.Experts
	if g.op.Sigmoid {
		probabilities = tensor.Div(probabilities, tensor.AddScalar(tensor.Unsqueeze(tensor.Sum(probabilities, 1), 1), device.MinWeightSum))
	}
	first := routing.Shape[0] - experts - 1
	offsets := func(from int) *tensor.Tensor { return tensor.Slice(handle(routing), 0, from, from+experts) }
	counts := tensor.Cast(tensor.Sub(offsets(first+1), offsets(first)), dtype.F32)
	logits.Rank.Routed(g.tokens(routing), core.Inside(tensor.Concat(0, tensor.Unsqueeze(tensor.Sum(probabilities, 0), 0), tensor.Unsqueeze(counts, 0))))
}
