package core

import (
	"fmt"
	"slices"

	"github.com/weft/weft/dtype"
)

// Tensor is one rank's handle on a distributed tensor. Its shard is dense and
// row-major. Its slices are shared with other tensors and never changed.
type Tensor struct {
	Rank         *Rank
	Type         dtype.Type
	Shape, Local []int
	Layout       Layout
	// A quantised tensor has both of these, and owns its scales: see quant.go.
	Quant  Quant
	Scales *Tensor
	// Steps holds the values of an exact sum, which owns it: see exact.go.
	Steps *Tensor

	store *storage // nil once freed
}

// New makes a tensor with any contents, in the innermost scope.
func (r *Rank) New(t dtype.Type, shape []int, l Layout) *Tensor {
	out := r.describe(t, shape, l)
	out.attach(r.allocate(out.Bytes()))
	return r.scopes.adopt(out)
}

// NewInHeap is New in the symmetric heap.
func (r *Rank) NewInHeap(t dtype.Type, shape []int, l Layout) *Tensor {
	r.RefuseInCapture("placing a tensor in the symmetric heap")
	// Every rank reserves room for the largest shard, so offsets stay equal.
	largest := slices.Clone(shape)
	for _, a := range l {
		if a.State == Sharded {
			largest[a.Dim] = slices.MaxFunc(a.Ranges, func(x, y Range) int { return x.Len() - y.Len() }).Len()
		}
	}
	out := r.describe(t, shape, l)
	out.attach(&storage{block: r.Heap.take(Product(largest) * t.Size()), inHeap: true})
	return r.scopes.adopt(out)
}

// NewConstant is New for a tensor that the caller fills from the host at once.
// In a capture it keeps those values for every replay.
func (r *Rank) NewConstant(t dtype.Type, shape []int, l Layout) *Tensor {
	out := r.describe(t, shape, l)
	out.attach(&storage{block: r.pool.take(r.Device, out.Bytes()), constantOf: r.recording})
	return r.scopes.adopt(out)
}

func (r *Rank) describe(t dtype.Type, shape []int, l Layout) *Tensor {
	l.check()
	if r.Watcher != nil {
		r.Watcher.Placed(l)
	}
	return &Tensor{Rank: r, Type: t, Shape: shape, Local: r.LocalShape(shape, &l), Layout: l}
}

// Count is the number of elements in this rank's shard.
func (t *Tensor) Count() int { return Product(t.Local) }

// Bytes is the size of this rank's shard.
func (t *Tensor) Bytes() int { return t.Type.Bytes(t.Count()) }

// Rows views the shard as a matrix whose columns are the last dimension.
func (t *Tensor) Rows() (rows, cols int) {
	last := Dim(t.Shape, -1)
	return Product(t.Local[:last]), t.Local[last]
}

// Held is this rank's part of a dimension.
func (t *Tensor) Held(dim int) Range { return t.Rank.Held(t.Shape, &t.Layout, dim) }

func (t *Tensor) String() string { return fmt.Sprintf("%v %v, %v", t.Type, t.Shape, &t.Layout) }
