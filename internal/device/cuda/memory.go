//go:build linux && !static

package cuda

import (
	"fmt"
	"math/bits"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

// Alloc implements [device.Device].
func (d *gpu) Alloc(bytes int) (device.Ptr, error) {
	d.system.gate.Lock()
	defer d.system.gate.Unlock()
	p, err := driver.Alloc(bytes)
	if err != nil {
		return 0, fmt.Errorf("allocating %d bytes on the %s, which has %d MiB: %w", bytes, d.card.Name, d.card.MemoryBytes>>20, err)
	}
	d.allocations[p] = struct{}{}
	return p, nil
}

func (d *gpu) allocZeroed(bytes int) (device.Ptr, error) {
	p, err := d.Alloc(bytes)
	if err != nil {
		return 0, err
	}
	d.chained = false
	return p, d.stream.Zero(p, bytes)
}

// Free implements [device.Device].
func (d *gpu) Free(p device.Ptr) {
	if p == 0 {
		return
	}
	d.failed(d.stream.Synchronize())
	d.failed(d.system.gated(func() error { return driver.Free(p) }))
	delete(d.allocations, p)
}

// Upload implements [device.Device].
func (d *gpu) Upload(dst device.Ptr, src []byte) {
	if d.fault == nil && len(src) > 0 {
		d.chained = false
		d.failed(d.stream.Upload(dst, src))
	}
}

// Download implements [device.Device].
func (d *gpu) Download(dst []byte, src device.Ptr) error {
	if len(dst) == 0 || d.fault != nil {
		return d.Sync()
	}
	d.chained = false
	if len(dst) <= len(d.mailbox.inbox) {
		// A copy to pinned memory follows the queue with no trip to the host.
		d.failed(d.stream.Download(d.mailbox.inbox[:len(dst)], src))
		if d.Sync() == nil {
			copy(dst, d.mailbox.inbox[:])
		}
		return d.fault
	}
	if d.Sync() == nil {
		d.failed(d.stream.Download(dst, src))
	}
	return d.Sync()
}

// scratchKind names a space that is allocated, zeroed, when it is first needed.
type scratchKind int

const (
	counters scratchKind = iota
	partials
	constants
	workspace
	wideWeights
	wideInputs
	sums
	scratchKinds
)

type scratch struct {
	at    device.Ptr
	bytes int
}

// space returns scratch space of at least so many bytes. One that is outgrown is
// kept, since graphs may point into it, and doubling bounds what that wastes.
func (w *work) space(kind scratchKind, bytes int) device.Ptr {
	s := &w.scratch[kind]
	if s.bytes < bytes && w.err == nil {
		grown := scratch{bytes: max(1<<bits.Len(uint(bytes-1)), 1<<20)}
		if grown.at, w.err = w.allocZeroed(grown.bytes); w.err == nil {
			*s = grown
		}
	}
	return s.at
}

func (w *work) split() kernels.Split {
	return kernels.Split{
		Partials: w.space(partials, kernels.PartialBytes*kernels.SplitBlocks), Counters: w.space(counters, 4*kernels.SplitBlocks),
	}
}

// ringBytes is the room for eager constants.
const ringBytes = 1 << 20

// maxConstantBytes is the shared memory that a kernel has to copy a constant to.
const maxConstantBytes = 44 << 10

// constant puts a description of a move or a schedule on the card. A program
// owns its constants. Eager ones go round a ring, which is safe to overwrite
// because an upload is queued behind the kernels that read it before.
func (w *work) constant(data []byte) (p device.Ptr) {
	if w.err == nil && len(data) > maxConstantBytes {
		w.err = fmt.Errorf("a move or a schedule takes %d bytes to describe, and a kernel has room for %d", len(data), maxConstantBytes)
	}
	if w.err != nil {
		return 0
	}
	if w.lasting {
		p, w.err = w.Alloc(len(data))
		w.owned = append(w.owned, p)
	} else {
		if w.constants+len(data) > ringBytes {
			w.constants = 0
			clear(w.schedules)
		}
		p = w.space(constants, ringBytes).Add(w.constants)
		w.constants += ceil(len(data), device.Line) * device.Line
	}
	if w.err == nil {
		w.Upload(p, data)
	}
	return p
}
