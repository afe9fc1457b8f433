package autograd_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/norm"
	"github.com/weft/weft/tensor"
)

const side = 5

// A program is random operations on square matrices, which it moves among random placements.
// A seed gives the same one on every mesh.
type program struct {
	*rand.Rand
	layouts []placements
}

func (p program) layout() placements { return p.layouts[p.IntN(len(p.layouts))] }

// moved is x in any placement, which may be the one that it has.
func (p program) moved(x T) T {
	if p.IntN(4) == 0 {
		return x
	}
	return ccl.Redistribute(x, p.layout()...)
}

// summed is x in a placement that is no partial sum, and whose shards may overlap.
func (p program) summed(x T) T {
	if p.IntN(5) == 0 {
		return ccl.Redistribute(x, overlapping(x.Shape(), p.IntN(2)).place(x.Rank())...)
	}
	return ccl.Redistribute(x, slices.DeleteFunc(slices.Clone(p.layout()), func(p tensor.Placement) bool { return core.Inside(&p).State == core.Partial })...)
}

func (p program) step(a, b T) T {
	whole, r := ccl.Redistribute, a.Rank()
	switch p.IntN(10) {
	case 0:
		return p.moved(whole(tensor.Sin(p.summed(a))))
	case 1:
		a = p.moved(a)
		return tensor.Sub(a, ccl.Redistribute(b, a.Placements()...))
	case 2:
		return tensor.Mul(whole(b), p.moved(a))
	case 3:
		return []func(a, b T) T{tensor.MatMul, tensor.MatMulNT, tensor.MatMulTN}[p.IntN(3)](p.moved(a), whole(b))
	case 4:
		return []func(a, b T) T{tensor.MatMul, tensor.MatMulNT, tensor.MatMulTT}[p.IntN(3)](whole(b), p.moved(a))
	case 5:
		return tensor.Add(tensor.Transpose(p.moved(a), 0, 1), whole(tensor.Mean(p.moved(b), p.IntN(2))))
	case 6:
		weight := whole(tensor.Mean(p.summed(b), 0))
		return norm.RMS{Weight: weight, Offset: 1, Eps: 0.1, Fusion: norm.Fusion{NoGather: p.IntN(2) == 0}}.Forward(p.moved(a))
	case 7:
		return tensor.Concat(0, whole(tensor.Slice(p.summed(a), 0, 2, side)), whole(tensor.Slice(p.moved(b), 0, 1, 3)))
	case 8:
		return tensor.SoftmaxDim(ccl.Redistribute(a, tensor.Shard(mesh.Axis(p.IntN(3)-1), 1)), 0)
	}
	seed := p.Uint64()
	return autograd.Recompute(r, func(x ...T) []T {
		inner := program{rand.New(rand.NewPCG(seed, 0)), p.layouts}
		return []T{inner.step(inner.step(x[0], x[1]), x[0])}
	}, a, b)[0]
}

func TestRandomPrograms(t *testing.T) {
	programs := 24
	if testing.Short() {
		programs = 6
	}
	for seed := range uint64(programs) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			start := func() program { return program{rand.New(rand.NewPCG(seed, 1)), ranktest.Layouts(2, 2)} }
			p, shape := start(), []int{side, side}
			meshtest.Gradients(t, build(func(leaves ...T) T {
				p, values := start(), slices.Clone(leaves)
				for range 8 {
					values = append(values, p.step(values[len(values)-1], values[p.IntN(len(values))]))
				}
				return values[len(values)-1]
			}, in(shape, p.layout()...), in(shape, p.layout()...), in(shape, p.layout()...)), meshtest.Options{Shapes: []mesh.Shape{{2, 3}}})
		})
	}
}
