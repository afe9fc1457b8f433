package tensor

import (
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// MatMul multiplies left (… × M × K) by right, which is K × N or has the same
// leading dimensions. Along each axis:
//
//	sharded on K, both alike or one replicated     gives a partial sum
//	sharded on another dimension                   gives that shard
//	one a partial sum, the other replicated        gives a partial sum
//
// For a weight that is used again, layers.Linear is faster.
func MatMul(left, right *Tensor) *Tensor {
	const op = "tensor.MatMul"
	a, b := core.Inside(left), core.Inside(right)
	core.CheckFloat(op, a, b)
	sameType(op, a, b)
	na, nb := len(a.Shape), len(b.Shape)
	if na < 2 || nb < 2 || a.Shape[na-1] != b.Shape[nb-2] || nb > 2 && !slices.Equal(a.Shape[:na-2], b.Shape[:nb-2]) {
		core.Refuse("%s: cannot multiply shapes %v and %v", op, a.Shape, b.Shape)
	}

	var wantA, wantB, layout core.Layout
	for axis := range core.NumAxes {
		wantA[axis], wantB[axis], layout[axis] = contract(a.Layout[axis], b.Layout[axis], na, nb)
		if layout[axis].State == core.Partial && core.Overlap(wantA[axis].Ranges) {
			core.Refuse("%s: the shards of K overlap, so products would count twice: call ccl.Redistribute", op)
		}
	}
	if layout[core.All].State == core.Partial {
		if layout[core.Axis0].State != core.Replicated || layout[core.Axis1].State != core.Replicated {
			core.Refuse("%s: K is sharded along mesh.All, which leaves no axis for %v by %v: call ccl.Redistribute", op, a, b)
		}
		layout = layout.With(core.All, layout[core.All])
	}

	s := a.Rank.Enter()
	a, b = a.Conform(op, wantA), b.Conform(op, wantB)
	out := a.Rank.New(a.Type, core.Resized(a.Shape, na-1, b.Shape[nb-1]), layout)
	batch, m := 1, core.Product(a.Local[:na-1])
	if nb > 2 {
		batch, m = core.Product(a.Local[:na-2]), a.Local[na-2]
	}
	a.Rank.Run(&device.MatMul{
		Dst: out.Ptr(), A: a.Ptr(), B: b.Ptr(), Type: a.Type,
		Batch: batch, M: m, N: b.Local[nb-1], K: a.Local[na-1],
	})
	return handle(s.Return(out))
}

// contract says how the operands, of na and nb dimensions, must lie along one
// axis, and how the product then does. Where both are placed, a decides.
func contract(a, b core.Along, na, nb int) (wantA, wantB, out core.Along) {
	var whole core.Along
	on := func(shard core.Along, dim int) core.Along {
		shard.Dim = dim
		return shard
	}
	sum := core.Along{State: core.Partial}
	switch {
	case a.State == core.Sharded && a.Dim == na-1:
		return a, on(a, nb-2), sum
	case a.State == core.Sharded && a.Dim < nb-2:
		return a, a, a
	case a.State != core.Replicated:
		return a, whole, a
	case b.State != core.Sharded:
		return whole, b, b
	case b.Dim == nb-2:
		return on(b, na-1), b, sum
	case b.Dim == nb-1:
		return whole, b, on(b, na-1)
	}
	return b, b, b
}
