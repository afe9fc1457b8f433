package cpu

import (
	"unsafe"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// pointer is p as Go sees it.
func pointer(p device.Ptr) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// view is the n elements at p.
func view[T any](p device.Ptr, n int) []T {
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(pointer(p)), n)
}

// Floats is the n float32s at an address that a CPU device gave out.
func Floats(p device.Ptr, n int) []float32 { return view[float32](p, n) }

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
