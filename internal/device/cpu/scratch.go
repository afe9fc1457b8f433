package cpu

import (
	"unsafe"
)

const cacheLine = 64

// grow returns *scratch with length n and any contents, enlarging it if it must.
func grow[T any](scratch *[]T, n int) []T {
	if cap(*scratch) < n {
		*scratch = make([]T, n)
	}
	return (*scratch)[:n]
}

// growAligned is grow for space that starts on a cache line, so that no vector
// straddles two.
func growAligned[T byte | float32](scratch *[]T, n int) []T {
	size := int(unsafe.Sizeof(T(0)))
	s := grow(scratch, n+cacheLine/size)
	return s[int(-addressOf(s)%cacheLine)/size:][:n]
}

// piecesOf is the number of pieces of the given size that cover n.
func piecesOf(n, size int) int { return (n + size - 1) / size }

// roundUp is the least multiple of size that is not below n.
func roundUp(n, size int) int { return piecesOf(n, size) * size }
