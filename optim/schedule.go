package optim

import (
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/tensor"
)

// A Schedule computes the learning rate from the count of steps taken so far, a float32 of no dimensions.
// It uses operations on tensors, so that a capture follows it. One of your own may also return a tensor
// that you write between steps.
type Schedule func(steps *tensor.Tensor) *tensor.Tensor

// Constant rises in a line from 0 over the first warmup steps, and then stays at the rate.
// As in transformers, a warm-up's first step has a rate of 0.
func Constant(rate float64, warmup int) Schedule {
	return func(steps *tensor.Tensor) *tensor.Tensor {
		checkWarmup("optim.Constant", rate, warmup)
		if warmup == 0 {
			return tensor.Full(steps.Rank(), dtype.F32, nil, rate)
		}
		return tensor.MulScalar(progress(steps, 0, warmup), float32(rate))
	}
}

// Cosine warms up to the peak as [Constant] does. It then falls along half a cosine, reaches
// the floor when total steps have been taken, and stays there.
func Cosine(peak, floor float64, warmup, total int) Schedule {
	return func(steps *tensor.Tensor) *tensor.Tensor {
		const op = "optim.Cosine"
		if checkWarmup(op, peak, warmup); !(floor >= 0 && floor <= peak) || total < warmup {
			core.PanicMisuse("%s: the floor (%v) must be from 0 to the peak (%v), and the total steps (%d) at least the warm-up's (%d)", op, floor, peak, total, warmup)
		}
		// sin²(θ/2) is (1 − cos θ)/2, and keeps its precision where the rate is small.
		left := tensor.Sin(tensor.MulScalar(progress(steps, max(total, warmup+1), warmup), math.Pi/2))
		rate := tensor.AddScalar(tensor.MulScalar(tensor.Mul(left, left), float32(peak-floor)), float32(floor))
		return tensor.Mul(rate, Constant(1, warmup)(steps))
	}
}

// progress goes in a line from 0 at one count of steps to 1 at another, and no further.
func progress(steps *tensor.Tensor, from, to int) *tensor.Tensor {
	return tensor.Clamp(tensor.MulScalar(tensor.AddScalar(steps, float32(-from)), 1/float32(to-from)), 0, 1)
}

func checkWarmup(op string, rate float64, warmup int) {
	checkRange(op, "the rate", rate, 0, math.MaxFloat32)
	checkRange(op, "the number of warm-up steps", float64(warmup), 0, math.MaxInt32)
}
