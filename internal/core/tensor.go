package core

import (
	"fmt"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// Spec is all that is known of a tensor but its values. Its slices are shared with
// other specs and never changed.
type Spec struct {
	Type   dtype.Type // of the codes, if it is quantised
	Shape  []int
	Layout Layout

	Quant Quant // if present, it has scales too
	// Exact marks a float sum, partial along axis 0, whose terms are integers on the
	// device's grid. It can only be moved and summed, and is rounded once it has been.
	Exact bool
	// Packed marks a weight of outputs × inputs, or a stack of them, in a layout that only the device knows.
	Packed bool
	Coding *Coding // of a packed weight that is quantised
}

// Coding is the format of a weight, and the column of the stored rows at which it begins.
type Coding struct {
	device.Format
	Start int
}

// Like is the spec of a tensor that is stored in the same way.
func (s *Spec) Like(shape []int, l Layout) Spec {
	out := *s
	out.Shape, out.Layout = shape, l
	return out
}

// As is the spec of a plain tensor of the same shape and layout.
func (s *Spec) As(t dtype.Type) Spec { return Spec{Type: t, Shape: s.Shape, Layout: s.Layout} }

// Stored is the type of the elements in memory.
func (s *Spec) Stored() dtype.Type {
	if s.Exact {
		return dtype.I64
	}
	return s.Type
}

// Equal reports whether one tensor could stand for the other.
func (s *Spec) Equal(o *Spec) bool {
	return s.Type == o.Type && s.Quant == o.Quant && s.Exact == o.Exact && s.Packed == o.Packed && s.Coding == o.Coding &&
		slices.Equal(s.Shape, o.Shape) && s.Layout.Equal(&o.Layout)
}

func (s *Spec) String() string { return fmt.Sprintf("%v %v, %v", s.Type, s.Shape, &s.Layout) }

// Tensor is one rank's handle on a distributed tensor. Its shard is dense and
// row-major, unless it is packed.
type Tensor struct {
	Spec
	Rank  *Rank
	Local []int // the shape of its shard
	// AfterWrite, if set, queues what makes other copies of its values follow, such as a packed one.
	// It runs off the tape, after each primitive that overwrites the tensor, and after tensor.Write.
	AfterWrite func()

	store    *storage  // nil once freed
	pending  *Pending  // if it has no values yet, and its store is empty
	variable *variable // on the last tape that tracked it
	saves    int       // by nodes whose rules have yet to run
}

// Count is the number of elements in this rank's shard.
func (t *Tensor) Count() int { return Product(t.Local) }

// Bytes is the size of this rank's shard, without any scales.
func (t *Tensor) Bytes() int { return t.Stored().Bytes(t.Count()) }

// Rows views the shard as a matrix whose columns are the last dimension.
func (t *Tensor) Rows() (rows, cols int) {
	last := Dim(t.Shape, -1)
	return Product(t.Local[:last]), t.Local[last]
}

// Held is this rank's part of a dimension.
func (t *Tensor) Held(dim int) Range { return t.Rank.Held(t.Shape, &t.Layout, dim) }

// Freed reports whether the tensor has given up its memory.
func (t *Tensor) Freed() bool { return t.store == nil }

// Written calls AfterWrite.
func (t *Tensor) Written() {
	if t.AfterWrite != nil {
		t.Rank.Untracked(t.AfterWrite)
	}
}
