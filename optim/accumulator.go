package optim

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

const accumulating = "optim.Accumulator"

// Accumulator takes the weighted mean of the gradients of several micro-batches. It holds a float32 for
// each weight until Free. Its methods can be captured, and never communicate.
type Accumulator struct {
	sums  []slot
	total *tensor.Tensor // of the weights
}

// NewAccumulator is empty.
func NewAccumulator(leaves []*tensor.Tensor) *Accumulator {
	r := checkLeaves(accumulating, leaves)
	a := &Accumulator{total: handle(lastingZeros(r, core.Spec{Type: dtype.F32}))}
	for _, leaf := range core.Insides(leaves) {
		a.sums = append(a.sums, slot{values: lastingZeros(r, leaf.As(dtype.F32))})
	}
	return a
}

// Add counts some gradients with a weight, a replicated tensor of one element. If each loss is a mean
// over tokens and its weight is their number, [Accumulator.Take] gives the gradients of one large batch.
// Gradients whose weight is 0 are not read, so they may be NaN.
func (a *Accumulator) Add(grads []*tensor.Tensor, weight *tensor.Tensor) {
	checkGradients(accumulating, a.sums, grads)
	r := a.total.Rank()
	defer tensor.Enter(r).Exit()
	weight = scalar(accumulating+", for the weight", weight)
	// A step of SGD at a rate of −1 adds in place.
	rate, live := tensor.Full(r, dtype.F32, nil, -1), tensor.NotEqual(weight, tensor.Full(r, dtype.F32, nil, 0))
	for i, s := range a.sums {
		s.update(accumulating, device.Update{}, grads[i], rate, weight, live, live)
	}
	tensor.Assign(a.total, tensor.Add(a.total, weight))
}

// Take returns the mean, which is zeros if nothing had weight, and empties the accumulator.
func (a *Accumulator) Take() []*tensor.Tensor {
	r := a.total.Rank()
	scope, zero := tensor.Enter(r), tensor.Full(r, dtype.F32, nil, 0)
	total := tensor.Where(tensor.Equal(a.total, zero), tensor.Full(r, dtype.F32, nil, 1), a.total)
	means := make([]*tensor.Tensor, len(a.sums))
	for i, s := range a.sums {
		means[i] = tensor.Div(handle(s.values), total)
		zeros := s.values.Zeros(accumulating, dtype.F32)
		zeros.AssignTo(accumulating, s.values)
		zeros.Free()
	}
	tensor.Assign(a.total, zero)
	scope.Exit(means...)
	return means
}

// Free gives up the sums.
func (a *Accumulator) Free() {
	a.total.Free()
	for _, s := range a.sums {
		s.values.Free()
	}
}
