package core

import (
	"github.com/weft/weft/internal/device"
)

// Transfers between the host and a tensor follow the queued ops, but are not ops: a
// capture records none.

// writable is the address at which the host may change the tensor.
func (t *Tensor) writable() device.Ptr {
	if t.Tracked() {
		PanicMisuse("the tensor (%v) has a gradient, and cannot be written until autograd.Grad returns", t)
	}
	if t.Rank.recording == nil {
		t.prepareWrite()
	}
	return t.store.ptr
}

// Upload writes some bytes of this rank's shard.
func (t *Tensor) Upload(offset int, src []byte) { t.Rank.upload(t.writable().Add(offset), src) }

func (r *Rank) upload(dst device.Ptr, src []byte) {
	if len(src) > 0 {
		r.Device.Upload(dst, src)
	}
}

// Clear zeroes this rank's shard.
func (t *Tensor) Clear() { t.Rank.Device.Run(&device.Zero{Dst: t.writable(), Bytes: t.Bytes()}) }

// Fill gives a tensor its global values, of which each rank copies its own. Floats
// are rounded to its type. Of a partial sum, the first rank holds the values.
func (t *Tensor) Fill(global *Host) {
	if r := t.Rank; r.Counts(&t.Layout) {
		t.FillLocal(global.Shard(r, &t.Layout))
	} else {
		t.Clear()
	}
}

// FillLocal is Fill from this rank's own values.
func (t *Tensor) FillLocal(own *Host) { own.upload(t.Rank, t.writable(), t.Type) }

// LoadRows copies floats into one matrix of this rank's shard of a packed tensor, from a
// row on; see [device.Stack.Locate].
func (t *Tensor) LoadRows(first int, rows *Host) {
	m, within := t.stack(t.writable()).Locate(first)
	rows.pack(t.Rank, m, within)
}

// Download reads some bytes of this rank's shard, once the queued ops have run.
func (t *Tensor) Download(dst []byte, offset int) error {
	r := t.Rank
	r.RequireEager("reading a tensor")
	src := t.ptr().Add(offset)
	if len(dst) == 0 {
		return r.Sync()
	}
	return r.surface(r.Device.Download(dst, src))
}
