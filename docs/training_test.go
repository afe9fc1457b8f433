package docs_test

import (
	"github.com/weft/weft/autograd"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

type microBatch struct {
	loss   func() *tensor.Tensor
	tokens *tensor.Tensor
}

var _ = func(r *mesh.Rank, leaves []*tensor.Tensor, batches []microBatch, sum *optim.Accumulator, adam *optim.Optimizer) {
	for _, b := range batches {
		scope := tensor.Enter(r)
		_, grads := autograd.Grad(leaves, b.loss)
		sum.Add(grads, b.tokens)
		scope.Exit()
	}
	adam.Step(sum.Take())
}

var _ = func(r *mesh.Rank, x *tensor.Tensor, block, softplus func(*tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	x = autograd.Recompute(r, func(in ...*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{block(in[0])}
	}, x)[0]

	y := autograd.Custom(func(save autograd.Save) (*tensor.Tensor, autograd.Backward) {
		kept := save(x)
		return softplus(x), func(grad *tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{tensor.Mul(grad, tensor.Sigmoid(kept))}
		}
	}, x)
	return y
}
