package simd

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/dtype"
)

// decode reads elements one by one, as package dtype defines them.
func decode(codes []byte, t dtype.Type) []float32 {
	var x []float32
	for code := range slices.Chunk(codes, t.Size()) {
		switch t {
		case dtype.F32:
			x = append(x, math.Float32frombits(binary.NativeEndian.Uint32(code)))
		case dtype.F16:
			x = append(x, dtype.Float16(binary.NativeEndian.Uint16(code)).Float32())
		case dtype.BF16:
			x = append(x, dtype.BFloat16(binary.NativeEndian.Uint16(code)).Float32())
		case dtype.FP8E5M2:
			x = append(x, dtype.Float8E5M2(code[0]).Float32())
		case dtype.I8:
			x = append(x, float32(int8(code[0])))
		case dtype.FP4E2M1:
			x = append(x, dtype.Float4E2M1(code[0]&15).Float32(), dtype.Float4E2M1(code[0]>>4).Float32())
		case dtype.E8M0:
			x = append(x, dtype.Float8E8M0(code[0]).Float32())
		default:
			x = append(x, dtype.Float8E4M3(code[0]).Float32())
		}
	}
	return x
}

func encode(x []float32, t dtype.Type) (codes []byte) {
	for i, v := range x {
		switch t {
		case dtype.F32:
			codes = binary.NativeEndian.AppendUint32(codes, math.Float32bits(v))
		case dtype.F16:
			codes = binary.NativeEndian.AppendUint16(codes, uint16(dtype.ToFloat16(v)))
		case dtype.BF16:
			codes = binary.NativeEndian.AppendUint16(codes, uint16(dtype.ToBFloat16(v)))
		case dtype.FP8E5M2:
			codes = append(codes, byte(dtype.ToFloat8E5M2(v)))
		case dtype.I8:
			codes = append(codes, byte(dtype.ToInt8(v)))
		case dtype.FP4E2M1:
			if i%2 == 1 {
				codes = append(codes, byte(dtype.ToFloat4E2M1(x[i-1])|dtype.ToFloat4E2M1(v)<<4))
			}
		default:
			codes = append(codes, byte(dtype.ToFloat8E4M3(v)))
		}
	}
	return codes
}

var (
	floatTypes  = []dtype.Type{dtype.F32, dtype.F16, dtype.BF16}
	codeTypes   = []dtype.Type{dtype.FP8E4M3, dtype.FP8E5M2, dtype.I8, dtype.FP4E2M1}
	convertible = slices.Concat(floatTypes, codeTypes)
)

func checkWiden(t *testing.T, f [4]fence, codes []byte, typ dtype.Type) {
	want := decode(codes, typ)
	got := place(f[0], make([]float32, len(want)))
	Widen(got, place(f[1], codes), typ)
	requireSame(t, want, got, "Widen", typ)
}

func checkNarrow(t *testing.T, f [4]fence, x []float32, typ dtype.Type) {
	want := decode(encode(x, typ), typ)
	x = x[:len(want)] // FP4 comes in pairs
	codes, x := place(f[0], make([]byte, typ.Bytes(len(x)))), place(f[1], x)
	Narrow(codes, x, typ)
	requireSame(t, want, decode(codes, typ), "Narrow", typ)
	if typ.IsFloat() {
		Round(x, typ)
		requireSame(t, want, x, "Round", typ)
	}
}

func TestConversionsOfEveryLength(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		eachSide(t, 4*longest, func(f [4]fence) {
			r := seeded()
			for _, typ := range convertible {
				for n := range longest {
					checkWiden(t, f, encode(awkward(r, n), typ), typ)
					checkNarrow(t, f, awkward(r, n), typ)
				}
			}
		})
	})
}

// Every tie of every narrow type is a multiple of 2^12 in a float32's bits.
func TestConversionsOfEveryCodeAndTie(t *testing.T) {
	var codes []byte
	for code := range 1 << 16 {
		codes = binary.NativeEndian.AppendUint16(codes, uint16(code))
	}
	var x []float32
	for i := range uint32(1 << 20) {
		// Beyond float16's range, only the ties of bfloat16 are of interest.
		if exponent := i >> 11 & 0xff; i%8 == 0 || exponent > 100 && exponent < 145 {
			x = append(x, math.Float32frombits(i<<12-1), math.Float32frombits(i<<12), math.Float32frombits(i<<12+1))
		}
	}
	eachSet(t, func(t *testing.T) {
		f := [4]fence{{space: fenced(t, 4*len(x))}, {space: fenced(t, 4*len(x))}}
		for _, typ := range convertible[1:] {
			checkWiden(t, f, codes, typ)
			checkNarrow(t, f, x, typ)
		}
		checkWiden(t, f, codes, dtype.E8M0)
	})
}

func rounded(x []float32, t dtype.Type) []float32 { return decode(encode(x, t), t) }
