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
	inHeap bool
	users  []*Tensor
	inline [1]*Tensor // nearly all storage has one user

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
	return &storage{block: r.pool.take(r.Device, bytes)}
}

func (t *Tensor) attach(s *storage) {
	if s.users == nil {
		s.users = s.inline[:0]
	}
	t.store, s.users = s, append(s.users, t)
}

// Ptr is the address of the shard, for an op about to be run or recorded.
func (t *Tensor) Ptr() device.Ptr {
	if c := t.Rank.recording; c != nil {
		c.pin(t)
	} else if t.store.maker != nil {
		Refuse("the tensor (%v) is the result of a capture, and has no values until that is replayed", t)
	}
	return t.store.ptr
}

// WritePtr is Ptr for changing a tensor that already exists.
func (t *Tensor) WritePtr() device.Ptr {
	p := t.Ptr()
	switch r, old := t.Rank, t.store; {
	case old.pins == 0:
		t.unshare()
	case r.recording != nil && old.constantOf == r.recording:
		// The next replay must find the constant as it was.
		own := r.allocate(t.Bytes())
		t.CopyTo(own.ptr)
		old.users = nil
		t.attach(own)
		return own.ptr
	}
	return p
}

// FillPtr is the address of a tensor from [Rank.NewConstant] or [Rank.NewInHeap].
func (t *Tensor) FillPtr() device.Ptr { return t.store.ptr }

// HeapOffset locates a tensor that lies in the symmetric heap.
func (t *Tensor) HeapOffset() (offset int, ok bool) {
	if !t.store.inHeap {
		return 0, false
	}
	return int(t.store.ptr - t.Rank.Heap.Base), true
}

// unshare moves the other users of t's storage to a copy of it.
func (t *Tensor) unshare() {
	r, old := t.Rank, t.store
	if len(old.users) == 1 {
		return
	}
	var moved *storage
	op := Convert(0, t.Type, old.ptr, t.Type, t.Count())
	if r.recording != nil && old.maker == r.recording {
		moved = r.allocate(t.Bytes())
		op.Buffers[device.Output] = moved.ptr
		r.Run(op)
	} else {
		moved = &storage{block: r.pool.take(r.Device, t.Bytes())}
		op.Buffers[device.Output] = moved.ptr
		r.Device.Run(op)
	}
	for _, user := range old.users {
		if user != t {
			user.attach(moved)
		}
	}
	old.users = append(old.inline[:0], t)
}

// View is a new tensor with the same local elements under another description.
func (t *Tensor) View(shape []int, l Layout) *Tensor {
	out := t.view(shape, l)
	if t.Scales != nil {
		out.Quant, out.Scales = t.Quant, t.Scales.view(t.Quant.ScalesOf(shape, l))
	}
	return t.Rank.scopes.adopt(out)
}

func (t *Tensor) view(shape []int, l Layout) *Tensor {
	r := t.Rank
	out := r.describe(t.Type, shape, l)
	t.Ptr()
	if t.store.pins > 0 {
		out.attach(r.allocate(t.Bytes()))
		t.CopyTo(out.store.ptr)
	} else {
		out.attach(t.store)
	}
	return out
}

// Free gives up the tensor's memory. Freeing twice does nothing.
func (t *Tensor) Free() {
	s := t.store
	if s == nil {
		return
	}
	t.store = nil
	s.users = slices.DeleteFunc(s.users, func(user *Tensor) bool { return user == t })
	t.Rank.release(s)
	if t.Scales != nil {
		t.Scales.Free()
	}
	if t.Steps != nil {
		t.Steps.Free()
	}
}

// release recycles storage that nothing uses. Ops run in order, so the next
// user's cannot overtake the last one's.
func (r *Rank) release(s *storage) {
	switch {
	case len(s.users) > 0 || s.pins > 0:
	case s.inHeap:
		r.Heap.give(s.block)
	case r.recording != nil && s.maker == r.recording:
		r.recording.spare.give(s.block)
	default:
		r.pool.give(s.block)
	}
}
