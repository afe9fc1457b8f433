package dtype_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"sort"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
)

// format is a narrow type's definition, beside the conversions under test.
type format struct {
	dtype.Type
	fraction, bias int
	largest        uint32 // the code of the largest finite value
	infinite       bool   // the code after that is infinity, not NaN
	saturates      bool   // so that nothing narrows to that infinity

	narrow func(float32) uint32
	widen  func(uint32) float32
}

var formats = []format{
	{
		Type: dtype.F16, fraction: 10, bias: 15, largest: 0x7bff, infinite: true,
		narrow: func(f float32) uint32 { return uint32(dtype.ToFloat16(f)) },
		widen:  func(code uint32) float32 { return dtype.Float16(code).Float32() },
	},
	{
		Type: dtype.BF16, fraction: 7, bias: 127, largest: 0x7f7f, infinite: true,
		narrow: func(f float32) uint32 { return uint32(dtype.ToBFloat16(f)) },
		widen:  func(code uint32) float32 { return dtype.BFloat16(code).Float32() },
	},
	{
		Type: dtype.FP8E4M3, fraction: 3, bias: 7, largest: 0x7e,
		narrow: func(f float32) uint32 { return uint32(dtype.ToFloat8E4M3(f)) },
		widen:  func(code uint32) float32 { return dtype.Float8E4M3(code).Float32() },
	},
	{
		Type: dtype.FP8E5M2, fraction: 2, bias: 15, largest: 0x7b, infinite: true, saturates: true,
		narrow: func(f float32) uint32 { return uint32(dtype.ToFloat8E5M2(f)) },
		widen:  func(code uint32) float32 { return dtype.Float8E5M2(code).Float32() },
	},
	{
		Type: dtype.FP4E2M1, fraction: 1, bias: 1, largest: 7,
		narrow: func(f float32) uint32 { return uint32(dtype.ToFloat4E2M1(f)) },
		widen:  func(code uint32) float32 { return dtype.Float4E2M1(code).Float32() },
	},
}

func (f format) signBit() uint32 { return 1 << (f.Bytes(8) - 1) }

// magnitude is what an unsigned code stands for, were there no infinity or NaN.
func (f format) magnitude(code uint32) float64 {
	steps := float64(code % (1 << f.fraction))
	exponent := int(code >> f.fraction)
	if exponent > 0 {
		steps += math.Ldexp(1, f.fraction)
	}
	return math.Ldexp(steps, max(exponent, 1)-f.bias-f.fraction)
}

func (f format) value(code uint32) float64 {
	unsigned := code &^ f.signBit()
	v := f.magnitude(unsigned)
	switch {
	case f.infinite && unsigned == f.largest+1:
		v = math.Inf(1)
	case unsigned > f.largest:
		return math.NaN()
	}
	if code != unsigned {
		return -v
	}
	return v
}

// nearest searches for the unsigned code closest to x. As IEEE 754 has it,
// infinity competes as the value that would follow the largest.
func (f format) nearest(x float64) uint32 {
	top := f.largest
	if f.infinite && !f.saturates {
		top++
	}
	above := uint32(sort.Search(int(top), func(code int) bool { return f.magnitude(uint32(code)) > x }))
	below := above - 1
	middle := (f.magnitude(below) + f.magnitude(above)) / 2
	if x < middle || x == middle && below%2 == 0 {
		return below
	}
	return above
}

func eachFormat(t *testing.T, test func(*testing.T, format)) {
	for _, f := range formats {
		t.Run(f.String(), func(t *testing.T) { test(t, f) })
	}
}

func TestEveryCodeWidensAndReturns(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format) {
		for code := range 2 * f.signBit() {
			got, want := f.widen(code), f.value(code)
			if math.IsNaN(want) {
				require.True(t, math.IsNaN(float64(got)), "%#x widens to %g", code, got)
				continue
			}
			require.Equal(t, math.Float64bits(want), math.Float64bits(float64(got)), "%#x widens to %g, not %g", code, got, want)
			if !f.saturates || !math.IsInf(want, 0) {
				require.Equal(t, code, f.narrow(got), "%g", got)
			}
		}
	})
}

func TestNarrowingIsToNearestEven(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format) {
		const infinity = 0x7f800000
		var inputs []uint32
		around := func(bits uint32) { inputs = append(inputs, max(bits, 1)-1, bits, min(bits+1, infinity)) }
		// Every code and every tie, from half the least subnormal to the one
		// that overflows.
		for code := range f.largest + 1 {
			around(math.Float32bits(float32(f.magnitude(code))))
			around(math.Float32bits(float32((f.magnitude(code) + f.magnitude(code+1)) / 2)))
		}
		for exponent := range uint32(256) {
			around(exponent << 23)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 100_000 {
			inputs = append(inputs, random.Uint32N(infinity))
		}
		for _, bits := range inputs {
			x := math.Float32frombits(bits)
			want := f.nearest(float64(x))
			if plus, minus := f.narrow(x), f.narrow(-x); plus != want || minus != want|f.signBit() {
				t.Fatalf("±%g (%#x) narrows to %#x and %#x, want %#x", x, bits, plus, minus, want)
			}
		}
	})
}

// A payload in the dropped bits alone must not leave an infinity, and a full
// one must not carry into the sign. FP4 has no NaN, and leaves that to its scale.
func TestNaNStaysNaN(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format) {
		for place := range 23 {
			for _, payload := range []uint32{1 << place, 2<<place - 1, 1<<23 - 1<<place} {
				for _, bits := range []uint32{0x7f800000 | payload, 0xff800000 | payload} {
					code := f.narrow(math.Float32frombits(bits))
					assert.True(t, math.IsNaN(f.value(code)) || f.Type == dtype.FP4E2M1 && code == 0, "%#x narrows to %#x", bits, code)
				}
			}
		}
	})
}

// TestAgreesWithPython repeats what testdata/generate.py does.
func TestAgreesWithPython(t *testing.T) {
	data, err := os.ReadFile("testdata/digests.json")
	require.NoError(t, err)
	var python struct{ Digests map[string]string }
	require.NoError(t, json.Unmarshal(data, &python))

	all := append([]format{{Type: dtype.F32, narrow: math.Float32bits, widen: math.Float32frombits}}, formats...)
	digests := map[string]string{}
	for _, from := range all {
		stride := uint64(1)
		if from.Type == dtype.F32 {
			stride = 4099
		}
		for _, to := range all {
			if to.Type == from.Type {
				continue
			}
			var results []byte
			for code := uint64(0); code < 1<<from.Bytes(8); code += stride {
				if x := from.widen(uint32(code)); !math.IsNaN(float64(x)) {
					results = binary.LittleEndian.AppendUint32(results, to.narrow(x))[:len(results)+to.Size()]
				}
			}
			digests[fmt.Sprint(from.Type, " to ", to.Type)] = fmt.Sprintf("%x", sha256.Sum256(results))
		}
	}
	var powers []byte
	for e := range dtype.Float8E8M0(255) {
		powers = binary.LittleEndian.AppendUint32(powers, math.Float32bits(e.Float32()))
	}
	digests["e8m0 to f32"] = fmt.Sprintf("%x", sha256.Sum256(powers))
	assert.True(t, math.IsNaN(float64(dtype.Float8E8M0(255).Float32())))
	assert.Equal(t, python.Digests, digests)
}

func TestInt8RoundsToEvenAndSaturates(t *testing.T) {
	for x, want := range map[float64]int8{
		0.5: 0, 0.50001: 1, 1.5: 2, 2.5: 2, -2.5: -2, 126.5: 126, 127.5: 127, -127.6: -127, -128: -127, 1e30: 127, math.Inf(-1): -127, math.NaN(): 0,
	} {
		assert.Equal(t, want, dtype.ToInt8(float32(x)), "%g", x)
	}
}
