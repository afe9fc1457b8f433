package cpu

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/weft/weft/internal/device"
)

// memory is a set of allocations. Holding their slices keeps them alive where
// they come from Go's heap, whose objects never move.
type memory struct {
	pages  pages
	blocks map[device.Ptr][]byte
	err    error // from releasing one
}

// Alloc implements [device.Device].
func (m *memory) Alloc(bytes int) (device.Ptr, error) { return m.reserve(bytes, true) }

// AllocSparse implements [device.Sparse].
func (m *memory) AllocSparse(bytes int) (device.Ptr, error) { return m.reserve(bytes, false) }

// reserve returns zeroed pages. Huge ones speed up streaming through a weight,
// but would make sparsely used memory resident.
func (m *memory) reserve(bytes int, huge bool) (device.Ptr, error) {
	block, err := m.pages.take(bytes+device.Alignment, huge)
	if err != nil {
		return 0, fmt.Errorf("allocating %d bytes: %w", bytes, err)
	}
	p := device.Ptr(uintptr(unsafe.Pointer(&block[0]))+device.Alignment-1) &^ (device.Alignment - 1)
	if m.blocks == nil {
		m.blocks = map[device.Ptr][]byte{}
	}
	m.blocks[p] = block
	return p, nil
}

// Free implements [device.Device].
func (m *memory) Free(p device.Ptr) {
	m.err = errors.Join(m.err, m.pages.give(m.blocks[p]))
	delete(m.blocks, p)
}

func (m *memory) freeAll() error {
	for p := range m.blocks {
		m.Free(p)
	}
	return errors.Join(m.err, m.pages.close())
}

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

// grow returns *scratch with length n and any contents, enlarging it if it must.
func grow[T any](scratch *[]T, n int) []T {
	if cap(*scratch) < n {
		*scratch = make([]T, n)
	}
	return (*scratch)[:n]
}
