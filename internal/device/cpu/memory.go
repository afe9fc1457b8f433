package cpu

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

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
	p := addressOf(block).Add(device.Alignment-1) &^ (device.Alignment - 1)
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

// unknownBytes is taken to be available where the system does not say.
const unknownBytes = min(8<<30, math.MaxInt)

// Available implements [device.Device].
func (d *Device) Available() int { return available() / d.sharing }

func (m *memory) freeAll() error {
	// In any other order, the holes would split mappings past the kernel's limit on their number.
	for _, p := range slices.Sorted(maps.Keys(m.blocks)) {
		m.Free(p)
	}
	return errors.Join(m.err, m.pages.close())
}

// MakeFloats is make, for a slice so large that the system may refuse it. That would end
// the process, so it first asks for as much itself.
func MakeFloats(n int) ([]float32, error) {
	var trial memory
	_, err := trial.AllocSparse(4 * n)
	if err = errors.Join(err, trial.freeAll()); err != nil {
		return nil, err
	}
	return make([]float32, n), nil
}
