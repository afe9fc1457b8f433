//go:build linux && !static

package cuda

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// smallIntegers are exact in every type, as are sums of their products in float32.
func smallIntegers(n int, t dtype.Type) (values []float32, data []byte) {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	values, halves := make([]float32, n), make([]uint16, n)
	for i := range values {
		values[i] = float32(random.IntN(7) - 3)
		if halves[i] = uint16(dtype.ToBFloat16(values[i])); t == dtype.F16 {
			halves[i] = uint16(dtype.ToFloat16(values[i]))
		}
	}
	if t == dtype.F32 {
		return values, bytesOf(values)
	}
	return values, bytesOf(halves)
}

// codesOf quantises small integers, which are exact in every format, under scales
// that are powers of two and differ from row to row. It scales the values to match.
func codesOf(q device.Quant, values []float32, width int) (codes, scales []byte) {
	codes = make([]byte, q.Codes.Bytes(len(values)))
	for i, v := range values {
		switch q.Codes {
		case dtype.FP8E4M3:
			codes[i] = byte(dtype.ToFloat8E4M3(v))
		case dtype.I8:
			codes[i] = byte(dtype.ToInt8(v))
		default:
			codes[i/2] |= byte(dtype.ToFloat4E2M1(v)) << (i % 2 * 4)
		}
		row, column := i/width, i%width
		scale := dtype.Float8E8M0(127 + (row+column/cmp.Or(q.Group, width))%3)
		values[i] *= scale.Float32()
		switch {
		case column%cmp.Or(q.Group, width) != 0:
		case q == mxfp4:
			scales = append(scales, byte(scale))
		default:
			scales = append(scales, bytesOf([]float32{scale.Float32()})...)
		}
	}
	return codes, scales
}

type product struct {
	x, w           dtype.Type
	xQuant, wQuant device.Quant
	rows, n, k     int
	biased         bool
}

// The conformance suite's products all fit the scratch space in one block, and
// a product of few rows in one step.
func TestLargeProductsOfSmallIntegersAreExact(t *testing.T) {
	var none device.Quant
	for _, c := range []product{
		{dtype.BF16, dtype.F16, none, none, 2100, 2101, 4099, true},
		{dtype.F16, dtype.F32, none, none, 2100, 1000, 259, false},
		{dtype.F32, dtype.BF16, none, none, 17, 9000, 4096, true},
		{dtype.BF16, dtype.BF16, none, none, 4200, 2500, 64, true},
		{dtype.BF16, 0, none, mxfp4, 100, 17000, 4096, false},
		{dtype.BF16, 0, int8s, int8s, 4201, 2512, 272, true},
		{dtype.BF16, 0, fp8, fp8, 4201, 2512, 272, true},
		{dtype.BF16, 0, fp8, fp8, 1001, 2512, 272, false},
		{dtype.BF16, 0, fp8, fp8, 31, 100, 14336 + 16, false},
		{dtype.BF16, 0, none, int8s, 3, 100, 14336 + 16, true},
		{dtype.BF16, 0, none, device.Quant{Codes: dtype.I8, Group: 96}, 12, 100, 14336 + 16, true},
		{dtype.BF16, 0, mxfp4, mxfp4, 2, 100, 14336 + 32, true},
		{dtype.F16, 0, none, mxfp4, 50, 100, 14336 + 32, true},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) { c.check(t, startOne(t)) })
	}
}

// For this shape an H100 is offered only large clusters, so these take other paths.
func TestProductsOnASharedCardAreExact(t *testing.T) {
	var none device.Quant
	for _, c := range []product{
		{dtype.BF16, dtype.BF16, none, none, 128, 256, 512, false},
		{dtype.F16, dtype.F16, none, none, 128, 256, 512, true},
		{dtype.BF16, 0, int8s, int8s, 128, 256, 512, false},
		{dtype.BF16, 0, fp8, fp8, 128, 256, 512, false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) { c.check(t, startFirstOf(t, 2)) })
	}
}

func (c product) check(t *testing.T, d device.Device) {
	x, xData := smallIntegers(c.rows*c.k, c.x)
	w, wData := smallIntegers(c.n*c.k, c.w)
	bias, biasData := smallIntegers(c.n, dtype.F32)
	got := make([]float32, c.rows*c.n)
	op := &device.Linear{
		Dst: alloc(t, d, 4*len(got)), Type: c.x, DstType: dtype.F32, Rows: c.rows, Quant: c.xQuant,
		W: device.Matrix{Type: cmp.Or(c.w, c.wQuant.Codes), Group: c.wQuant.Group, Rows: c.n, Cols: c.k},
	}
	if op.W.Data = alloc(t, d, d.MatrixBytes(op.W)); c.wQuant.Present() {
		codes, scales := codesOf(c.wQuant, w, c.k)
		d.Run(&device.Pack{Dst: op.W, Codes: upload(t, d, codes), Scales: upload(t, d, scales), Rows: c.n})
	} else {
		d.LoadMatrix(op.W, 0, device.HostMatrix{Data: wData, Rows: c.n, Cols: c.k, RowStride: c.k, ColStride: 1})
	}
	if c.xQuant.Present() {
		var scales []byte
		xData, scales = codesOf(c.xQuant, x, c.k)
		op.Scales = upload(t, d, scales)
	}
	if op.X = upload(t, d, xData); c.biased {
		op.Bias = upload(t, d, biasData)
	} else {
		clear(bias)
	}
	d.Run(op)
	require.NoError(t, d.Download(bytesOf(got), op.Dst))
	for i := len(got) - 1; i >= 0; i -= len(got)/20_000*2 + 1 {
		row, output := i/c.n, i%c.n
		want := bias[output]
		for j := range c.k {
			want += x[row*c.k+j] * w[output*c.k+j]
		}
		require.Equal(t, want, got[i], "row %d, output %d", row, output)
	}
}

// A product that cuBLASLt refuses is widened, which would hide a wrong request.
func TestCodesReachTheTensorCores(t *testing.T) {
	d := startOne(t).(*gpu)
	p := alloc(t, d, 1<<20)
	for q, capability := range map[device.Quant]int{int8s: 80, fp8: 89} {
		for _, bias := range []device.Ptr{0, p} {
			w := &work{gpu: d}
			w.lower(&device.Linear{
				Dst: p, X: p, Scales: p, Bias: bias, Quant: q, Type: dtype.BF16, DstType: dtype.BF16, Rows: 301,
				W: device.Matrix{Data: p, Type: q.Codes, Rows: 256, Cols: 512},
			})
			require.NoError(t, w.err)
			require.Equal(t, 10*d.card.Major+d.card.Minor >= capability, w.tasks[0].plan != nil, "%v, with a bias at %d", q, bias)
		}
	}
}
