package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// stored puts values of a type on the device.
func (r *rig) stored(t dtype.Type, values []float32) device.Ptr {
	p := r.rubbish(len(values) * t.Size())
	narrowTo(p, 0, values, t)
	return p
}

func (r *rig) packed(t dtype.Type, values []float32, rows, cols int) device.Matrix {
	return r.matrix(t, view[byte](r.stored(t, values), t.Bytes(len(values))), rows, cols)
}

// short is values of 8 bits, which every type holds, and whose products are
// exact in float32. So a chain rounds alike with and without fused multiply-adds.
// They vary enough in size that both the chains and the grid do round.
func (r *rig) short(n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(math.Ldexp(float64(r.random.IntN(511)-255), -8-r.random.IntN(17)))
	}
	return x
}

func stepsOf(v float32) int64 { return int64(math.RoundToEven(math.Ldexp(float64(v), 32))) }

func exactReference(x, w, bias []float32, rows, inputs, unit int) (want []int64) {
	for row := range rows {
		for o, b := range bias {
			total := stepsOf(b)
			for first := 0; first < inputs; first += unit {
				var subtotal float32
				for k := first; k < min(first+unit, inputs); k++ {
					subtotal += x[row*inputs+k] * w[o*inputs+k]
				}
				total += stepsOf(subtotal)
			}
			want = append(want, total)
		}
	}
	return want
}

func TestExactLinear(t *testing.T) {
	cases := []struct {
		weight, x                   dtype.Type
		rows, outputs, inputs, unit int
		bias                        bool
	}{
		{dtype.BF16, dtype.F32, 53, 293, 2*slabDepth + 35, 32, true},
		{dtype.F16, dtype.BF16, blockRows + 7, 33, slabDepth + 48, 80, true}, // a unit straddles slabs
		{dtype.F32, dtype.F16, 14, 70, 4 * slabDepth, 2*slabDepth + 1, false},
		{dtype.BF16, dtype.F32, batchRows + 5, 5, 17, 7, false},
		{dtype.F32, dtype.F32, 13, 32, 9, 1, true},
		{dtype.F32, dtype.F32, 13, 40, 20, 64, true},
		{dtype.F16, dtype.F32, 30, 40, 0, 32, true},
	}
	onEverySet(t, func(t *testing.T) {
		for _, c := range cases {
			for _, threads := range []int{1, 3} {
				r := newRig(t, threads)
				x, w, bias := r.short(c.rows*c.inputs), r.short(c.outputs*c.inputs), make([]float32, c.outputs)
				whole := device.Linear{X: r.stored(c.x, x), W: r.packed(c.weight, w, c.outputs, c.inputs), Type: c.x, DstType: dtype.I64, Unit: c.unit}
				if c.bias {
					bias = r.short(c.outputs)
					whole.Bias = r.stored(dtype.F32, bias)
				}
				want := exactReference(x, w, bias, c.rows, c.inputs, c.unit)
				for _, batch := range []int{1, simd.TileRows(), simd.TileRows() + 1, c.rows} {
					whole.Dst = r.rubbish(8 * len(want))
					for row := 0; row < c.rows; row += batch {
						op := whole
						op.Dst, op.X = op.Dst.Add(8*row*c.outputs), op.X.Add(row*c.inputs*c.x.Size())
						op.Rows = min(batch, c.rows-row)
						r.Run(&op)
					}
					require.NoError(t, r.Sync())
					require.True(t, slices.Equal(want, view[int64](whole.Dst, len(want))), "%+v: %d threads, batches of %d", c, threads, batch)
				}
			}
		}
	})
}

func TestExactLinearFaultsOffTheGrid(t *testing.T) {
	const outputs, inputs = 300, 2 * slabDepth
	largest := math.Nextafter32(device.GridLimit, 0)
	onEverySet(t, func(t *testing.T) {
		for _, c := range []struct {
			x, bias float32
			fits    bool
		}{
			{largest, largest, true}, {-largest, 0, true},
			{device.GridLimit, 0, false}, {-device.GridLimit, 0, false}, {0, -device.GridLimit, false},
			{float32(math.Inf(1)), 0, false}, {float32(math.NaN()), 0, false}, {0, float32(math.NaN()), false},
		} {
			for _, rows := range []int{1, 30} {
				r := newRig(t, 2)
				x, w, bias := make([]float32, rows*inputs), make([]float32, outputs*inputs), make([]float32, outputs)
				x[len(x)-1], w[len(w)-1], bias[outputs-1] = c.x, 1, c.bias
				op := device.Linear{
					Dst: r.rubbish(8 * rows * outputs), X: r.stored(dtype.F32, x), Bias: r.stored(dtype.F32, bias),
					W: r.packed(dtype.F32, w, outputs, inputs), Type: dtype.F32, DstType: dtype.I64, Rows: rows, Unit: 32,
				}
				r.Run(&op)
				if c.fits {
					require.NoError(t, r.Sync())
					require.Equal(t, stepsOf(c.x)+stepsOf(c.bias), view[int64](op.Dst, rows*outputs)[rows*outputs-1])
				} else {
					require.ErrorAs(t, r.Sync(), new(*device.OffGrid), "%+v", c)
				}
			}
		}
	})
}
