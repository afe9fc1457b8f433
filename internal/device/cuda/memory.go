//go:build linux && !static

package cuda

import (
	"fmt"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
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

// Available implements [device.Device].
func (d *gpu) Available() (bytes int) {
	d.failed(d.system.gated(func() (err error) {
		bytes, err = driver.Available()
		return err
	}))
	return bytes / max(ranksOn(d.card.Card, d.assigned), 1)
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
