package gorgonia_test

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gt "gorgonia.org/tensor"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/tensor/gorgonia"
)

// counting holds 0, 1, 2... in row-major order.
func counting(shape ...int) *gt.Dense {
	return gt.New(gt.WithShape(shape...), gt.WithBacking(gt.Range(gt.Float32, 0, gt.Shape(shape).TotalSize())))
}

func columnMajor(shape ...int) *gt.Dense {
	return gt.New(gt.WithShape(shape...), gt.WithBacking(gt.Range(gt.Float32, 0, gt.Shape(shape).TotalSize())), gt.AsFortran(nil))
}

func view(t *testing.T, d gt.Tensor) *tensor.Host {
	h, err := gorgonia.View(d)
	require.NoError(t, err)
	return h
}

func run(t *testing.T, ranks int, f func(*mesh.Rank)) error {
	return mesh.Run(t.Context(), mesh.Config{Shape: mesh.Shape{ranks}, Threads: 1}, func(r *mesh.Rank) error { f(r); return nil })
}

func read(t *testing.T, x *tensor.Tensor) *gt.Dense {
	d, err := gorgonia.Read(x)
	assert.NoError(t, err)
	return d
}

func TestViewsOnEveryShardedDimension(t *testing.T) {
	slice := func(d *gt.Dense, parts ...gt.Slice) *gt.Dense {
		v, err := d.Slice(parts...)
		require.NoError(t, err)
		return v.(*gt.Dense)
	}
	lazy := func(d *gt.Dense, axes ...int) *gt.Dense {
		require.NoError(t, d.T(axes...))
		return d
	}
	moved := lazy(counting(2, 3))
	require.NoError(t, moved.Transpose())
	for name, c := range map[string]struct {
		in     *gt.Dense
		shape  []int
		values []float32
	}{
		"matrix":                 {counting(2, 3), []int{2, 3}, []float32{0, 1, 2, 3, 4, 5}},
		"one element":            {counting(1, 1), []int{1, 1}, []float32{0}},
		"lazy transpose":         {lazy(counting(2, 3)), []int{3, 2}, []float32{0, 3, 1, 4, 2, 5}},
		"materialised transpose": {moved, []int{3, 2}, []float32{0, 3, 1, 4, 2, 5}},
		"transposed row":         {lazy(counting(1, 3)), []int{3, 1}, []float32{0, 1, 2}},
		"rotated axes":           {lazy(counting(2, 2, 2), 2, 0, 1), []int{2, 2, 2}, []float32{0, 2, 4, 6, 1, 3, 5, 7}},
		"rows":                   {slice(counting(4, 2), gt.S(1, 3)), []int{2, 2}, []float32{2, 3, 4, 5}},
		"column":                 {slice(counting(3, 4), nil, gt.S(2)), []int{3}, []float32{2, 6, 10}},
		"steps":                  {slice(counting(4, 5), gt.S(0, 4, 2), gt.S(1, 5, 2)), []int{2, 2}, []float32{1, 3, 11, 13}},
		"slice of a transpose":   {slice(lazy(counting(3, 4)), gt.S(1, 3), gt.S(1, 3)), []int{2, 2}, []float32{5, 9, 6, 10}},
		"transpose of a slice":   {lazy(slice(counting(3, 4), gt.S(1, 3), gt.S(1, 4))), []int{3, 2}, []float32{5, 9, 6, 10, 7, 11}},
		"column-major":           {columnMajor(2, 3), []int{2, 3}, []float32{0, 2, 4, 1, 3, 5}},
		"column-major row":       {columnMajor(1, 3), []int{1, 3}, []float32{0, 1, 2}},
		"column-major element":   {columnMajor(1, 1), []int{1, 1}, []float32{0}},
		"column-major slice":     {slice(columnMajor(3, 3), gt.S(1, 3), gt.S(1, 3)), []int{2, 2}, []float32{4, 7, 5, 8}},
		"column-major transpose": {lazy(columnMajor(2, 3)), []int{3, 2}, []float32{0, 1, 2, 3, 4, 5}},
	} {
		h := view(t, c.in)
		require.NoError(t, run(t, 3, func(r *mesh.Rank) {
			for dim := range c.shape {
				out := read(t, ccl.AllGather(tensor.FromHost(r, h, tensor.Shard(mesh.Axis0, dim)), mesh.Axis0))
				assert.Equal(t, c.shape, []int(out.Shape()), name)
				assert.Equal(t, c.values, out.Data(), name)
			}
			if len(c.shape) != 2 {
				return
			}
			// A layer packs its weight by another path. Times the identity, it is its own transpose.
			identity := view(t, gt.I(gt.Float32, c.shape[1], c.shape[1], 0))
			layer := layers.NewLinear(r, layers.LinearConfig{}, layers.Weights{Weight: h})
			out := tensor.Transpose(ccl.Redistribute(layer.Forward(tensor.FromHost(r, identity))), 0, 1)
			assert.Equal(t, c.values, read(t, out).Data(), name)
		}))
	}
}

func TestTypesAndScalars(t *testing.T) {
	element, err := counting(2, 3).Slice(gt.S(1), gt.S(1))
	require.NoError(t, err)
	for _, c := range []struct {
		in   gt.Tensor
		typ  dtype.Type
		want any
	}{
		{gt.New(gt.WithBacking([]float64{1e300, -0.1})), dtype.F64, []float64{1e300, -0.1}},
		{gt.New(gt.WithBacking([]int8{-128, 127})), dtype.I8, []int8{-128, 127}},
		{gt.New(gt.WithBacking([]int32{-1 << 31, 7})), dtype.I32, []int32{-1 << 31, 7}},
		{gt.New(gt.WithBacking([]int64{1<<62 + 1, -1})), dtype.I64, []int64{1<<62 + 1, -1}},
		{gt.New(gt.WithBacking([]int{1<<62 + 1, -1})), dtype.I64, []int64{1<<62 + 1, -1}},
		{gt.New(gt.FromScalar(int32(-5))), dtype.I32, int32(-5)},
		{element, dtype.F32, float32(4)},
	} {
		h := view(t, c.in)
		require.Equal(t, c.typ, h.Type())
		require.NoError(t, run(t, 1, func(r *mesh.Rank) { assert.Equal(t, c.want, read(t, tensor.FromHost(r, h)).Data()) }))
	}
}

func TestAViewSharesItsElementsAndAResultOwnsThem(t *testing.T) {
	in := counting(2, 2)
	h := view(t, in)
	require.NoError(t, in.SetAt(float32(-1.5), 1, 0))
	var out *gt.Dense
	require.NoError(t, run(t, 1, func(r *mesh.Rank) { out = read(t, tensor.Cast(tensor.FromHost(r, h), dtype.BF16)) }))
	require.Equal(t, []float32{0, 1, -1.5, 3}, out.Data())
}

func TestShardsMayBeEmpty(t *testing.T) {
	h := view(t, counting(2, 3))
	shards := make([]*gt.Dense, 3)
	require.NoError(t, run(t, len(shards), func(r *mesh.Rank) {
		var err error
		shards[r.Index(mesh.All)], err = gorgonia.ReadLocal(tensor.FromHost(r, h, tensor.Shard(mesh.Axis0, 0)))
		assert.NoError(t, err)
	}))
	require.Equal(t, []float32{3, 4, 5}, shards[1].Data())
	require.Equal(t, tensor.Shape{0, 3}, view(t, shards[2]).Shape())
}

func TestRefusals(t *testing.T) {
	for want, in := range map[string]gt.Tensor{
		"not <nil>":       nil,
		"is nil":          (*gt.Dense)(nil),
		"its Dense":       gt.CSRFromCoord(gt.Shape{2, 2}, []int{0}, []int{1}, []float32{1}),
		"no type uint16":  gt.New(gt.WithBacking([]uint16{1, 2})),
		"masked elements": gt.New(gt.WithBacking([]float32{1, 2}, []bool{false, true})),
		"dimensions":      counting(slices.Repeat([]int{1}, 17)...),
	} {
		_, err := gorgonia.View(in)
		require.ErrorContains(t, err, want)
	}
	h := view(t, counting(2, 32))
	for want, f := range map[string]func(*mesh.Rank){
		"ccl.": func(r *mesh.Rank) { read(t, tensor.FromHost(r, h, tensor.Shard(mesh.Axis0, 0))) },
		"Dequantize": func(r *mesh.Rank) {
			read(t, quant.Quantize(tensor.FromHost(r, h), quant.Format{Type: dtype.I8}))
		},
	} {
		err := run(t, 2, f)
		require.ErrorIs(t, err, mesh.ErrMisuse)
		require.ErrorContains(t, err, want)
	}
}

func TestTheCommandDoesNotLinkGorgonia(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/weft").Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "weft/tensor\n")
	require.NotContains(t, string(packages), "gorgonia")
}
