package meshtest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// BuildLeaves is a [Build] that also lists the tensors whose gradients are to be checked,
// such as the layer's input and its weights. The pass's result is floats of any shape.
// The parameters of an earlier call on the rank have been freed.
type BuildLeaves func(*mesh.Rank) (leaves []*tensor.Tensor, pass func() *tensor.Tensor)

// Gradients fails the test at the first difference, which it reports as [CompareGradients] does.
func Gradients(t testing.TB, build BuildLeaves, options ...Options) {
	t.Helper()
	if err := CompareGradients(t.Context(), build, options...); err != nil {
		t.Fatal(err)
	}
}

// CompareGradients takes a random weighted sum of a layer's result as the loss. On one rank, each
// leaf's gradient must agree with central differences along random directions, to 1% or the
// tolerance if that is more. Then the result and every element of the gradients must be the same
// on each mesh and device, as in [Compare]. The default tolerance is that of the narrowest type among
// the result and the leaves. Differences are sharp only if all are f32.
func CompareGradients(ctx context.Context, build BuildLeaves, options ...Options) error {
	opt, err := resolve(options)
	if err != nil {
		return err
	}
	want := &gradientReference{result: reference{tolerance: opt.Tolerance, values: opt.Want, given: opt.Want != nil}}
	if err := run(ctx, mesh.CPU, opt.oneRank(), func(r *mesh.Rank) error { return want.take(build(r)) }); err != nil {
		return err
	}
	return opt.each(ctx, func(r *mesh.Rank) error {
		return eagerAndCaptured(r, func() (pass func(), check func() error) {
			for _, p := range core.Inside(r).Parameters() { // so that a build which lists them finds only its own
				for _, use := range p.Uses {
					use.Free()
				}
			}
			leaves, forward := build(r)
			var y *tensor.Tensor
			var grads []*tensor.Tensor
			return func() { y, grads = differentiate(leaves, forward) }, func() error { return want.check(y, grads) }
		})
	})
}

// lossWeights is the factor of each element of a result in the loss.
func lossWeights(y *tensor.Tensor) *tensor.Tensor {
	return tensor.Normal(y.Rank(), dtype.F32, y.Shape(), 1)
}

func differentiate(leaves []*tensor.Tensor, pass func() *tensor.Tensor) (y *tensor.Tensor, grads []*tensor.Tensor) {
	_, grads = autograd.Grad(leaves, func() *tensor.Tensor {
		y = pass()
		core.Expect("meshtest: the result of a pass", core.Floats, core.Inside(y))
		loss := tensor.Mul(tensor.Cast(y, dtype.F32), lossWeights(y))
		for range y.Shape() {
			loss = tensor.Sum(loss, 0)
		}
		return loss
	})
	return y, grads
}

type gradientReference struct {
	result reference
	grads  []reference
}

func (ref *gradientReference) take(leaves []*tensor.Tensor, pass func() *tensor.Tensor) error {
	y, grads := differentiate(leaves, pass)
	if !ref.result.given {
		if err := ref.result.take(y); err != nil {
			return err
		}
	}
	narrowest := slices.MaxFunc(append([]*tensor.Tensor{y}, leaves...), func(a, b *tensor.Tensor) int {
		return cmp.Compare(tolerances[a.Type()], tolerances[b.Type()])
	}).Type()
	ref.result.tolerance = cmp.Or(ref.result.tolerance, tolerances[narrowest])
	ref.grads = make([]reference, len(grads))
	largest := 0.0
	for i, g := range grads {
		if err := ref.grads[i].take(g); err != nil {
			return fmt.Errorf("in the gradient of leaf %d, %w", i, err)
		}
		largest = max(largest, rootMeanSquare(ref.grads[i].values))
	}
	d, err := newDifferences(pass, y, narrowest, ref.result.tolerance)
	if err != nil {
		return err
	}
	for i, leaf := range leaves {
		// Rounding goes by the terms of a gradient. Those may cancel wholly, as for a bias before a softmax.
		g := &ref.grads[i]
		if g.tolerance, g.floor = ref.result.tolerance, largest/100; rootMeanSquare(g.values) < g.tolerance*largest/10 {
			g.floor = largest / 10
		}
		if err := d.check(leaf, ref.grads[i].values); err != nil {
			return fmt.Errorf("the gradient of leaf %d (%v) %w", i, leaf, err)
		}
	}
	return nil
}

func (ref *gradientReference) check(y *tensor.Tensor, grads []*tensor.Tensor) error {
	if len(grads) != len(ref.grads) {
		return fmt.Errorf("there are %d leaves, and on one rank %d", len(grads), len(ref.grads))
	}
	if err := ref.result.check(y); err != nil {
		return err
	}
	for i, g := range grads {
		if err := ref.grads[i].check(g); err != nil {
			return fmt.Errorf("in the gradient of leaf %d, %w", i, err)
		}
	}
	return nil
}

// differences measures slopes of the loss, which it sums in float64.
type differences struct {
	pass      func() *tensor.Tensor
	weights   []float64
	rounding  float64 // how far that may move the loss
	tolerance float64
}

func newDifferences(pass func() *tensor.Tensor, y *tensor.Tensor, t dtype.Type, tolerance float64) (*differences, error) {
	weights, _, err := gather(lossWeights(y))
	values, _, other := gather(y)
	epsilon := map[dtype.Type]float64{dtype.F32: 0x1p-19, dtype.F16: 0x1p-10, dtype.BF16: 0x1p-7}[t]
	rounding := epsilon * rootMeanSquare(values) * math.Sqrt(float64(len(values)))
	return &differences{pass, weights, rounding, max(tolerance, 0.01)}, cmp.Or(err, other)
}

// check tries ever smaller steps, as a large one may cross a kink and a small one is lost in rounding.
func (d *differences) check(leaf *tensor.Tensor, grad []float64) error {
	const directions, largestStep, smallestStep = 3, 0x1p-4, 0x1p-14
	origin, _, err := gather(leaf)
	if err != nil || len(origin) == 0 {
		return err
	}
	size := cmp.Or(rootMeanSquare(origin), 1)
	allowed := d.tolerance*rootMeanSquare(grad)*math.Sqrt(float64(len(grad))) + d.rounding/(largestStep*size)
	for seed := range directions {
		direction := tensor.Values[float64](Random(seed-directions, len(origin), 1))
		claimed, nearest := dot(grad, direction), math.NaN()
		for step := largestStep; !(math.Abs(nearest-claimed) <= allowed); step /= 4 {
			if step < smallestStep {
				return fmt.Errorf("gives a slope of %.5g along a random direction, but differences give %.5g; they may differ by %.2g", claimed, nearest, allowed)
			}
			above, err := d.lossAt(leaf, origin, direction, step*size)
			below, other := d.lossAt(leaf, origin, direction, -step*size)
			if err = cmp.Or(err, other); err != nil {
				return err
			}
			if slope := (above - below) / (2 * step * size); math.IsNaN(nearest) || math.Abs(slope-claimed) < math.Abs(nearest-claimed) {
				nearest = slope
			}
		}
	}
	_, err = d.lossAt(leaf, origin, origin, 0) // for the next leaf
	return err
}

// lossAt moves the leaf a distance from its origin, and leaves it there.
func (d *differences) lossAt(leaf *tensor.Tensor, origin, direction []float64, distance float64) (float64, error) {
	defer tensor.Enter(leaf.Rank()).Exit()
	moved := make([]float32, len(origin))
	for i := range moved {
		moved[i] = float32(origin[i] + distance*direction[i])
	}
	tensor.Assign(leaf, tensor.Cast(tensor.FromSlice(leaf.Rank(), moved, leaf.Shape(), leaf.Placements()...), leaf.Type()))
	values, _, err := gather(d.pass())
	return dot(values, d.weights), err
}

func dot(a, b []float64) (sum float64) {
	for i, v := range a {
		sum += v * b[i]
	}
	return sum
}
