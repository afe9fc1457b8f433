package cpu

import (
	"unsafe"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

const cacheLine = 64

// growAligned is grow for space that starts on a cache line, so that no vector
// straddles two.
func growAligned[T byte | float32](scratch *[]T, n int) []T {
	size := int(unsafe.Sizeof(T(0)))
	s := grow(scratch, n+cacheLine/size)
	return s[int(-addressOf(s)%cacheLine)/size:][:n]
}

// addressOf is the inverse of view, for a slice that is not on a stack.
func addressOf[T any](s []T) device.Ptr {
	return device.Ptr(uintptr(unsafe.Pointer(unsafe.SliceData(s))))
}

// readFloats gives len(scratch) elements of an array as float32, from element i
// on: where they lie if they are float32 already, and otherwise in scratch.
func readFloats(scratch []float32, array device.Ptr, i int, t dtype.Type) []float32 {
	if t == dtype.F32 {
		return view[float32](array.Add(4*i), len(scratch))
	}
	widenFrom(scratch, array, i, t)
	return scratch
}

// widenFrom fills dst from an array, from element i on.
func widenFrom(dst []float32, array device.Ptr, i int, t dtype.Type) {
	simd.Widen(dst, view[byte](array.Add(t.Bytes(i)), t.Bytes(len(dst))), t)
}

// narrowTo stores src in an array, from element i on.
func narrowTo(array device.Ptr, i int, src []float32, t dtype.Type) {
	simd.Narrow(view[byte](array.Add(i*t.Size()), len(src)*t.Size()), src, t)
}

// piecesOf is the number of pieces of the given size that cover n.
func piecesOf(n, size int) int { return (n + size - 1) / size }

// worth is the number of threads to use if each should have at least a grain
// of the work.
func (w *workers) worth(work, grain int) int { return min(max(work/grain, 1), w.threads) }
