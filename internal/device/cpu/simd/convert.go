package simd

import (
	"encoding/binary"
	"unsafe"

	"github.com/weft/weft/dtype"
)

// Widen decodes len(dst) elements of F32, F16, BF16, or of any code or scale.
// Those of FP4E2M1 are even in number.
func Widen(dst []float32, src []byte, t dtype.Type) {
	n := whole(len(dst))
	switch t {
	case dtype.F32:
		copy(bytesOf(dst), src[:4*len(dst):len(src)])
	case dtype.F16:
		widenF16Portable(dst[n:], src[2*n:])
		widenF16(dst[:n], src)
	case dtype.BF16:
		widenBF16Portable(dst[n:], src[2*n:])
		widenBF16(dst[:n], src)
	case dtype.FP8E4M3:
		widenFP8E4M3Portable(dst[n:], src[n:])
		widenFP8E4M3(dst[:n], src)
	case dtype.FP8E5M2:
		widenFP8E5M2Portable(dst[n:], src[n:])
		widenFP8E5M2(dst[:n], src)
	case dtype.I8:
		widenI8Portable(dst[n:], src[n:])
		widenI8(dst[:n], src)
	case dtype.FP4E2M1:
		widenFP4E2M1Portable(dst[n:], src[n/2:])
		widenFP4E2M1(dst[:n], src)
	case dtype.E8M0:
		widenE8M0Portable(dst[n:], src[n:])
		widenE8M0(dst[:n], src)
	default:
		panic(unsupported(t))
	}
}

// Narrow encodes len(src) elements as F32, F16, BF16 or any code. It rounds as
// package dtype does, though a NaN may become another NaN.
func Narrow(dst []byte, src []float32, t dtype.Type) {
	n := whole(len(src))
	switch t {
	case dtype.F32:
		copy(dst[:4*len(src):len(dst)], bytesOf(src))
	case dtype.F16:
		narrowF16Portable(src[n:], dst[2*n:])
		narrowF16(src[:n], dst)
	case dtype.BF16:
		narrowBF16Portable(src[n:], dst[2*n:])
		narrowBF16(src[:n], dst)
	case dtype.FP8E4M3:
		narrowFP8E4M3Portable(src[n:], dst[n:])
		narrowFP8E4M3(src[:n], dst)
	case dtype.FP8E5M2:
		narrowFP8E5M2Portable(src[n:], dst[n:])
		narrowFP8E5M2(src[:n], dst)
	case dtype.I8:
		narrowI8Portable(src[n:], dst[n:])
		narrowI8(src[:n], dst)
	case dtype.FP4E2M1:
		narrowFP4E2M1Portable(src[n:], dst[n/2:])
		narrowFP4E2M1(src[:n], dst)
	default:
		panic(unsupported(t))
	}
}

// Round gives x the values that it would have after [Narrow] and [Widen], for
// F32, F16 or BF16.
func Round(x []float32, t dtype.Type) {
	if t != dtype.F32 {
		Affine(x, nil, nil, 1, t)
	}
}

func unsupported(t dtype.Type) string { return "simd: no kernel for " + t.String() }

func bytesOf(x []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 4*len(x))
}

func widenF16Portable(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = dtype.Float16(binary.NativeEndian.Uint16(src[2*i:])).Float32()
	}
}

func widenBF16Portable(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = dtype.BFloat16(binary.NativeEndian.Uint16(src[2*i:])).Float32()
	}
}

func widenFP8E4M3Portable(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = dtype.Float8E4M3(src[i]).Float32()
	}
}

func widenFP8E5M2Portable(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = dtype.Float8E5M2(src[i]).Float32()
	}
}

func widenI8Portable(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = float32(int8(src[i]))
	}
}

func widenFP4E2M1Portable(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = dtype.Float4E2M1(src[i/2] >> (i % 2 * 4)).Float32()
	}
}

func widenE8M0Portable(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = dtype.Float8E8M0(src[i]).Float32()
	}
}

func narrowF16Portable(src []float32, dst []byte) {
	for i, v := range src {
		binary.NativeEndian.PutUint16(dst[2*i:], uint16(dtype.ToFloat16(v)))
	}
}

func narrowBF16Portable(src []float32, dst []byte) {
	for i, v := range src {
		binary.NativeEndian.PutUint16(dst[2*i:], uint16(dtype.ToBFloat16(v)))
	}
}

func narrowFP8E4M3Portable(src []float32, dst []byte) {
	for i, v := range src {
		dst[i] = byte(dtype.ToFloat8E4M3(v))
	}
}

func narrowFP8E5M2Portable(src []float32, dst []byte) {
	for i, v := range src {
		dst[i] = byte(dtype.ToFloat8E5M2(v))
	}
}

func narrowI8Portable(src []float32, dst []byte) {
	for i, v := range src {
		dst[i] = byte(dtype.ToInt8(v))
	}
}

func narrowFP4E2M1Portable(src []float32, dst []byte) {
	for i := 0; i < len(src); i += 2 {
		dst[i/2] = byte(dtype.ToFloat4E2M1(src[i]) | dtype.ToFloat4E2M1(src[i+1])<<4)
	}
}

func roundPortable(x []float32, t dtype.Type) {
	switch t {
	case dtype.F16:
		for i, v := range x {
			x[i] = dtype.ToFloat16(v).Float32()
		}
	case dtype.BF16:
		for i, v := range x {
			x[i] = dtype.ToBFloat16(v).Float32()
		}
	}
}
