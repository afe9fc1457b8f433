package core

import (
	"slices"

	"github.com/weft/weft/internal/device"
)

// storage is the memory behind one or more tensors.
//
// Tensors are values: a write to one never shows in another. Views share
// storage only until one of them is written or captured, and then the others
// move to a copy. So a program means the same whether a collective made a new
// tensor or, on one rank, was free.
type storage struct {
	block
	inHeap  bool
	lasting bool // it goes back to the device, and not to the allocator
	users   []*Tensor
	inline  [1]*Tensor // nearly all storage has one user

	// pins counts the captures that name this address. It stays put, and no
	// later view shares it.
	pins int
	// maker is the capture that computes the contents, until its first replay.
	maker *Capture
	// constantOf is the capture that filled it once, for all its replays.
	constantOf *Capture
}

func (r *Rank) allocate(bytes int) *storage {
	if r.recording != nil {
		return r.recording.allocate(bytes)
	}
	return &storage{block: r.allocator.take(r.Device, bytes)}
}

func (t *Tensor) attach(s *storage) {
	if s.users == nil {
		s.users = s.inline[:0]
	}
	t.store, s.users = s, append(s.users, t)
}

// ptr is the address of the shard, for an op about to be run or recorded.
func (t *Tensor) ptr() device.Ptr {
	if t.pending != nil {
		t.compute()
	}
	if c := t.Rank.recording; c != nil {
		c.pin(t)
	} else if t.store.maker != nil {
		PanicMisuse("the tensor (%v) is the result of a capture, and has no values until that is replayed", t)
	}
	return t.store.ptr
}

// prepareWrite lets a tensor that already exists be changed. It may move it.
func (t *Tensor) prepareWrite() {
	if t.saves > 0 {
		PanicMisuse("the tensor (%v) was saved for a gradient, and cannot be changed until autograd.Grad returns", t)
	}
	p := t.ptr()
	switch r, old := t.Rank, t.store; {
	case old.pins == 0:
		t.unshare()
	case r.recording != nil && old.constantOf == r.recording:
		// The next replay must find the constant as it was.
		own := r.allocate(t.storageBytes())
		t.copyTo(own.ptr, p, r.queue)
		old.users = nil
		t.attach(own)
	}
}

// unshare moves the other users of t's storage to a copy of it.
func (t *Tensor) unshare() {
	r, old := t.Rank, t.store
	if len(old.users) == 1 {
		return
	}
	var moved *storage
	if r.recording != nil && old.maker == r.recording {
		moved = r.allocate(t.storageBytes())
		t.copyTo(moved.ptr, old.ptr, r.queue)
	} else {
		moved = &storage{block: r.allocator.take(r.Device, t.storageBytes())}
		t.copyTo(moved.ptr, old.ptr, r.Device.Run)
	}
	for _, user := range old.users {
		if user != t {
			user.attach(moved)
		}
	}
	old.users = append(old.inline[:0], t)
}

// share gives t the elements of another tensor.
func (t *Tensor) share(of *Tensor) {
	if p := of.ptr(); of.store.pins > 0 {
		t.attach(t.Rank.allocate(of.storageBytes()))
		of.copyTo(t.store.ptr, p, t.Rank.queue)
	} else {
		t.attach(of.store)
	}
}

// Retain is a view of t that is in no scope, and so lasts until it is freed.
func (t *Tensor) Retain() *Tensor {
	kept := &Tensor{Spec: t.Spec, Rank: t.Rank, Local: t.Local, variable: t.variable}
	kept.share(t)
	return kept
}

// Free gives up the tensor's memory. Freeing twice does nothing.
func (t *Tensor) Free() {
	s := t.store
	if s == nil {
		return
	}
	if t.store = nil; t.pending != nil {
		t.pending = nil
		return
	}
	s.users = slices.DeleteFunc(s.users, func(user *Tensor) bool { return user == t })
	t.Rank.release(s)
}

// release recycles storage that nothing uses. Ops run in order, so the next
// user's cannot overtake the last one's.
func (r *Rank) release(s *storage) {
	switch {
	case len(s.users) > 0 || s.pins > 0:
	case s.lasting:
		r.Device.Free(s.ptr)
	case s.inHeap:
		r.Heap.give(s.block)
	case r.recording != nil && s.maker == r.recording:
		r.recording.spare.give(s.block)
	default:
		r.allocator.give(s.block)
	}
}
