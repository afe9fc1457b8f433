package autograd_test

import (
	"testing"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/norm"
	"github.com/weft/weft/tensor"
)

type (
	T          = *tensor.Tensor
	placements = []tensor.Placement
)

var (
	rows    = tensor.Shard(mesh.Axis0, 0)
	columns = tensor.Shard(mesh.Axis1, -1)
	// On 7 ranks some shards are empty.
	few = meshtest.Options{Shapes: []mesh.Shape{{7}, {2, 2}}}
)

// An input is the shape and placements of a random leaf.
type input struct {
	shape []int
	place func(*mesh.Rank) placements
}

func in(shape []int, p ...tensor.Placement) input {
	return input{shape, func(*mesh.Rank) placements { return p }}
}

// overlapping shards a dimension along axis 0, with each rank also holding its neighbour's first index.
func overlapping(shape []int, dim int) input {
	return input{shape, func(r *mesh.Rank) placements {
		n, w := shape[dim], r.Size(mesh.Axis0)
		ranges := make([]tensor.Range, w)
		for i := range ranges {
			ranges[i] = tensor.Range{Start: i * n / w, End: min((i+1)*n/w+1, n)}
		}
		return placements{tensor.Shard(mesh.Axis0, dim).Ranges(ranges...)}
	}}
}

func build(f func(x ...T) T, inputs ...input) meshtest.BuildLeaves {
	return func(r *mesh.Rank) ([]T, func() T) {
		var leaves []T
		for i, in := range inputs {
			leaves = append(leaves, tensor.FromHost(r, meshtest.Random(i+1, in.shape...), in.place(r)...))
		}
		return leaves, func() T { return f(leaves...) }
	}
}

func check(t *testing.T, name string, f func(x ...T) T, inputs ...input) {
	t.Helper()
	t.Run(name, func(t *testing.T) { meshtest.Gradients(t, build(f, inputs...), few) })
}

func positive(x T) T { return tensor.AddScalar(tensor.Mul(x, x), 0.5) }

var functions = map[string]func(T) T{
	"Neg": tensor.Neg, "Abs": tensor.Abs, "ReLU": tensor.ReLU, "Exp": tensor.Exp, "Sin": tensor.Sin, "Cos": tensor.Cos,
	"Sigmoid": tensor.Sigmoid, "Tanh": tensor.Tanh, "SiLU": tensor.SiLU, "GELU": tensor.GELU, "GELUTanh": tensor.GELUTanh,
	"Log":       func(x T) T { return tensor.Log(positive(x)) },
	"Sqrt":      func(x T) T { return tensor.Sqrt(positive(x)) },
	"Rsqrt":     func(x T) T { return tensor.Rsqrt(positive(x)) },
	"PowScalar": func(x T) T { return tensor.PowScalar(tensor.AddScalar(tensor.PowScalar(x, 2), 1), -1.5) },
	"Clamp":     func(x T) T { return tensor.Clamp(x, -0.5, 1) },
}

func TestFunctions(t *testing.T) {
	for name, f := range functions {
		check(t, name, func(x ...T) T { return f(tensor.MulScalar(x[0], 3)) }, in([]int{5, 6}, rows, columns))
	}
}

func TestBroadcasts(t *testing.T) {
	for name, f := range map[string]func(a, b T) T{
		"Add": tensor.Add, "Sub": tensor.Sub, "Mul": tensor.Mul, "Maximum": tensor.Maximum, "Minimum": tensor.Minimum,
		"Div": func(a, b T) T { return tensor.Div(a, positive(b)) },
		"Pow": func(a, b T) T { return tensor.Pow(positive(a), b) },
		"Where": func(a, b T) T {
			return tensor.Mul(a, tensor.Where(tensor.Less(a, b), b, tensor.Add(b, tensor.Sin(tensor.Sub(a, b)))))
		},
	} {
		check(t, name, func(x ...T) T { return f(x[0], x[1]) }, in([]int{5, 1, 4}, rows), in([]int{3, 4}, columns))
	}
	check(t, "partial sums", func(x ...T) T {
		return tensor.Div(tensor.Mul(tensor.Sub(tensor.AddScalar(x[0], 1), x[1]), x[1]), positive(x[2]))
	}, in([]int{3, 4}, tensor.Partial(mesh.Axis0)), in([]int{4}), in([]int{3, 1}))
	check(t, "overlaps", func(x ...T) T { return tensor.Mul(x[0], x[1]) }, overlapping([]int{5, 4}, 0), in([]int{4}))
}

func TestAlongADimension(t *testing.T) {
	for name, f := range map[string]func(T, int) T{
		"Sum": tensor.Sum, "Mean": tensor.Mean, "Max": tensor.Max, "Min": tensor.Min, "CumSum": tensor.CumSum,
		"Softmax": tensor.SoftmaxDim, "LogSoftmax": tensor.LogSoftmax, "LogSumExp": tensor.LogSumExp, "Unsqueeze": tensor.Unsqueeze,
		"TopK":      func(x T, dim int) T { values, _ := tensor.TopKDim(x, dim, 2); return values },
		"Slice":     func(x T, dim int) T { return tensor.Slice(tensor.Slice(x, dim, 1, 3), 0, 2, 5) },
		"Concat":    func(x T, dim int) T { return tensor.Concat(dim, tensor.Sin(x), x) },
		"Transpose": func(x T, dim int) T { return tensor.Transpose(x, 0, dim) },
		"Reshape":   func(x T, _ int) T { return tensor.Reshape(x, tensor.Shape{20, 3}) },
		"Gather": func(x T, dim int) T {
			return tensor.Gather(x, dim, tensor.FromSlice(x.Rank(), []int32{3, 0, 3}, tensor.Shape{3}))
		},
		"ScatterAdd": func(x T, dim int) T {
			return tensor.ScatterAdd(x, dim, tensor.FromSlice(x.Rank(), []int32{3, 0, 3, 1}, tensor.Shape{4}), 5)
		},
	} {
		check(t, name, func(x ...T) T { return f(x[0], 1) }, in([]int{5, 4, 3}, rows, columns))
	}
	for name, x := range map[string]input{
		"sharded": in([]int{5, 4}, rows, columns), "on all": in([]int{5, 4}, tensor.Shard(mesh.All, 0)), "overlapping": overlapping([]int{5, 4}, 0),
	} {
		check(t, "Mean, "+name, func(x ...T) T { return tensor.Mean(x[0], 0) }, x)
		check(t, "Slice, "+name, func(x ...T) T { return tensor.Slice(x[0], 0, 1, 4) }, x)
	}
}

func TestProducts(t *testing.T) {
	for i, f := range []func(a, b T) T{tensor.MatMul, tensor.MatMulNT, tensor.MatMulTN, tensor.MatMulTT} {
		name := []string{"NN", "NT", "TN", "TT"}[i]
		product := func(x ...T) T { return f(x[0], x[1]) }
		check(t, name, product, in([]int{5, 5}, rows, columns), in([]int{5, 5}))
		check(t, name+", batched", product, in([]int{3, 5, 5}, rows), in([]int{3, 5, 5}, columns))
		check(t, name+", shared", product, in([]int{3, 5, 5}, tensor.Shard(mesh.Axis0, 1)), in([]int{5, 5}))
		check(t, name+", shared and sharded", product, in([]int{3, 5, 5}, rows), in([]int{5, 5}, columns))
		check(t, name+", overlapping", product, overlapping([]int{3, 5, 5}, 0), in([]int{5, 5}))
	}
	check(t, "overlapping outputs", func(x ...T) T { return tensor.MatMul(x[0], x[1]) }, in([]int{3, 4}), overlapping([]int{4, 5}, 1))
}

// Group 1 has no rows, and row 6 no group.
func TestGroupedProducts(t *testing.T) {
	for name, f := range map[string]func(x, weights, offsets T) T{"NN": tensor.GroupedMatMul, "NT": tensor.GroupedMatMulNT} {
		product := func(x ...T) T {
			return f(x[0], x[1], tensor.FromSlice(x[0].Rank(), []int32{0, 2, 2, 6}, tensor.Shape{4}))
		}
		check(t, name+", by group", product, in([]int{7, 5}), in([]int{3, 5, 5}, rows, columns))
		check(t, name+", of a partial sum", product, in([]int{7, 5}, tensor.Partial(mesh.Axis0)), in([]int{3, 5, 5}, tensor.Shard(mesh.Axis1, 1)))
	}
}

func TestCollectives(t *testing.T) {
	shape, partial := []int{5, 6}, tensor.Partial(mesh.Axis0)
	for name, c := range map[string]struct {
		f func(T) T
		x input
	}{
		"AllReduce":     {func(x T) T { return ccl.AllReduce(x, mesh.Axis0) }, in(shape, partial, columns)},
		"ReduceScatter": {func(x T) T { return ccl.ReduceScatter(x, rows) }, in(shape, partial)},
		"AllGather":     {func(x T) T { return ccl.AllGather(x, mesh.Axis0) }, overlapping(shape, 0)},
		"AllToAll":      {func(x T) T { return ccl.AllToAll(x, tensor.Shard(mesh.Axis0, 1)) }, overlapping(shape, 0)},
		"Broadcast":     {func(x T) T { return ccl.Broadcast(x, mesh.All, 0) }, in(shape)},
		"Into": {func(x T) T {
			return ccl.AllReduce(x, mesh.Axis0, ccl.Options{Into: tensor.Zeros(x.Rank(), dtype.F32, shape)})
		}, in(shape, partial)},
		"sub-meshes": {func(x T) T {
			y := tensor.Sin(tensor.ToSub(x.Rank().Sub(mesh.Axis1), x))
			return tensor.FromSub(x.Rank(), y, shape, rows)
		}, in(shape, rows, columns)},
		"copies in sub-meshes": {func(x T) T {
			return tensor.FromSub(x.Rank(), tensor.Sin(tensor.ToSub(x.Rank().Sub(mesh.Axis0), x)), shape)
		}, overlapping(shape, 0)},
	} {
		check(t, name, func(x ...T) T { return tensor.Sin(c.f(x[0])) }, c.x)
	}
}

func TestNorms(t *testing.T) {
	shape, width, partial := []int{5, 12}, []int{12}, tensor.Partial(mesh.Axis0)
	for name, c := range map[string]struct {
		x, residual, weight input
		fusion              norm.Fusion
	}{
		"local":                {in(shape), in(shape), in(width), norm.Fusion{}},
		"distributed":          {in(shape, rows, columns), in(shape, rows, columns), in(width, columns), norm.Fusion{}},
		"replicated residual":  {in(shape, partial), in(shape), in(width), norm.Fusion{}},
		"sequence parallel":    {in(shape, partial), in(shape, rows), in(width), norm.Fusion{Scatter: true}},
		"on all, not gathered": {in(shape, tensor.Partial(mesh.All)), in(shape, tensor.Shard(mesh.All, 0)), in(width), norm.Fusion{NoGather: true}},
		"residual on hidden":   {in(shape, partial), in(shape, tensor.Shard(mesh.Axis0, 1)), in(width), norm.Fusion{}},
	} {
		check(t, name, func(x ...T) T {
			rms := norm.RMS{Weight: x[2], Offset: 1, Eps: 1e-2, Fusion: c.fusion}
			y, sum := rms.AddForward(x[0], x[1])
			z, _ := norm.Layer{Weight: x[2], Bias: x[3], Eps: 1e-2, Fusion: c.fusion}.AddForward(x[0], sum)
			// The product leaves a partial gradient, as a layer does.
			all := tensor.Concat(0, ccl.Redistribute(y), ccl.Redistribute(z), ccl.Redistribute(rms.Forward(x[0])))
			return tensor.MatMul(all, x[4])
		}, c.x, c.residual, c.weight, c.weight, in([]int{12, 7}, tensor.Shard(mesh.Axis0, 1)))
	}
	check(t, "halves", func(x ...T) T {
		n := norm.Layer{Offset: 0.5, Eps: 1e-3}
		return n.Apply(x[0], ccl.AllGather(n.Measure(x[0]), mesh.Axis1))
	}, in([]int{2, 3, 12}, columns))
}
