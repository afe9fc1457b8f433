// Package meta is the device that holds no data. It hands out addresses, runs
// nothing and waits for nobody, so real model code can be checked and its ops
// listed on a mesh of any size.
package meta

import (
	"errors"
	"math"
	"slices"

	"github.com/weft/weft/internal/device"
)

type backend struct {
	ranks   int
	control device.Control
}

// Open returns the back end.
func Open(config device.Config) (device.Backend, error) { return &backend{ranks: config.Ranks}, nil }

func (*backend) Tuning() device.Tuning {
	return device.Tuning{Links: 1, StagingBytes: 1 << 30, SlotBytes: 1 << 29, LaneBytes: 1 << 29, OneShotBytes: 1 << 18}
}

func (b *backend) Control() *device.Control { return &b.control }

func (*backend) Start(_, heapBytes int) (device.Device, error) {
	return NewDevice(heapBytes), nil
}

// Heap is every rank's first address.
const Heap device.Ptr = device.Alignment

func (b *backend) Heaps() ([]device.Ptr, error) {
	return slices.Repeat([]device.Ptr{Heap}, b.ranks), nil
}

func (*backend) Close() error { return nil }

// Device is one rank's meta device.
type Device struct {
	// Report, if set, is told each op that would have run.
	Report func(device.Op)
	// Held is the bytes allocated now, beyond the heap, and Peak the most so far.
	Held, Peak int
	// Sparse is the bytes that have been allocated as sparse, which a KV cache alone is.
	Sparse int
	// Asked has a bit for each pool in whose group the program has read its rank's index.
	Asked uint

	next  device.Ptr
	sizes map[device.Ptr]int
}

// NewDevice returns a device that belongs to no back end.
func NewDevice(heapBytes int) *Device { return &Device{next: after(Heap, heapBytes)} }

func after(p device.Ptr, bytes int) device.Ptr {
	return p.Add(bytes+device.Alignment) &^ (device.Alignment - 1)
}

// AllocSparse implements [device.Sparse].
func (d *Device) AllocSparse(bytes int) (device.Ptr, error) {
	d.Sparse += bytes
	return d.Alloc(bytes)
}

// Alloc implements [device.Device].
func (d *Device) Alloc(bytes int) (device.Ptr, error) {
	if d.sizes == nil {
		d.sizes = map[device.Ptr]int{}
	}
	p := d.next
	d.next, d.sizes[p] = after(p, bytes), bytes
	d.Held += bytes
	d.Peak = max(d.Peak, d.Held)
	return p, nil
}

// Free implements [device.Device].
func (d *Device) Free(p device.Ptr) {
	d.Held -= d.sizes[p]
	delete(d.sizes, p)
}

// Available implements [device.Device].
func (*Device) Available() int { return math.MaxInt }

// Upload implements [device.Device].
func (*Device) Upload(device.Ptr, []byte) {}

// Download implements [device.Device].
func (*Device) Download([]byte, device.Ptr) error {
	return errors.New("the meta device holds no values to read")
}

// MatrixBytes implements [device.Device].
func (*Device) MatrixBytes(m device.Matrix) int { return m.Bytes(m.Rows) + m.IndexBytes() }

// LoadMatrix implements [device.Device].
func (*Device) LoadMatrix(device.Matrix, int, device.HostMatrix) {}

// Run implements [device.Device].
func (d *Device) Run(op device.Op) {
	if d.Report != nil {
		d.Report(op)
	}
}

// Compile implements [device.Device].
func (d *Device) Compile(ops []device.Op) (device.Program, error) { return device.NewList(d, ops), nil }

// Sync implements [device.Device].
func (*Device) Sync() error { return nil }

// Close implements [device.Device].
func (*Device) Close() error { return nil }
