package core

import (
	"iter"
	"slices"

	"github.com/weft/weft/dtype"
)

// An Origin is a whole array on the host, such as a checkpoint's tensor.
type Origin struct {
	Name  string
	Type  dtype.Type
	Shape []int
}

// NewOrigin is unlike every other, whatever its name.
func NewOrigin(name string, t dtype.Type, shape []int) *Origin { return &Origin{name, t, shape} }

// Whole is all of it.
func (o *Origin) Whole() Source {
	n := len(o.Shape)
	s := Source{Origin: o, Corner: make([]int, n), Dims: make([]int, n), Steps: make([]int, n)}
	for dim := range n {
		s.Dims[dim], s.Steps[dim] = dim, 1
	}
	return s
}

// A Source says which part of its origin a [Host] views. Its first element is the origin's
// at Corner, and its dimension i is the origin's Dims[i], in steps of Steps[i].
type Source struct {
	*Origin
	Corner, Dims, Steps []int
}

// A Parameter is an origin, and all that a rank has loaded from it.
type Parameter struct {
	Rank *Rank
	*Origin
	Uses []Use
}

// A Use is one view of a parameter, on the device.
type Use struct {
	Source
	Shape []int
	Holder
}

// A Holder keeps the values of a view, however it packs them.
type Holder interface {
	// Values yields them in runs of whole rows, with the index of the first. The tensors
	// are plain, are no partial sum, and belong to the innermost scope.
	Values(op string) iter.Seq2[int, *Tensor]
	// Load replaces them where they lie.
	Load(*Host)
	Free()
	Freed() bool
}

// Of is the same view of another array that has the origin's shape.
func (u *Use) Of(whole *Host) *Host {
	view, first := *whole, 0
	view.Source, view.Shape, view.Strides = u.Source, u.Shape, make([]int, len(u.Dims))
	for i, dim := range u.Dims {
		view.Strides[i] = u.Steps[i] * whole.Strides[dim]
	}
	for dim, index := range u.Corner {
		first += index * whole.Strides[dim]
	}
	view.skip(first)
	return &view
}

// parameters is a rank's, in the order of their first uses.
type parameters struct {
	list     []*Parameter
	byOrigin map[*Origin]*Parameter
	uses     int // registered since the freed ones were dropped
}

// Register says that a holder has the values of h.
func (r *Rank) Register(h *Host, holder Holder) {
	all := &r.parameters
	if all.uses++; all.uses > 2*len(all.list) {
		all.prune()
	}
	p := all.byOrigin[h.Source.Origin]
	if p == nil {
		p = &Parameter{Rank: r, Origin: h.Source.Origin}
		all.list, all.byOrigin[h.Source.Origin] = append(all.list, p), p
	}
	p.Uses = append(p.Uses, Use{h.Source, h.Shape, holder})
}

// Parameters lists those that have not been freed.
func (r *Rank) Parameters() []*Parameter {
	r.parameters.prune()
	return slices.Clone(r.parameters.list)
}

func (all *parameters) prune() {
	all.uses, all.byOrigin = 0, map[*Origin]*Parameter{}
	all.list = slices.DeleteFunc(all.list, func(p *Parameter) bool {
		if p.Uses = slices.DeleteFunc(p.Uses, Use.Freed); len(p.Uses) > 0 {
			all.byOrigin[p.Origin] = p
		}
		return len(p.Uses) == 0
	})
}

// Dense is the holder that is a plain tensor.
type Dense struct{ *Tensor }

// Values implements [Holder].
func (d Dense) Values(op string) iter.Seq2[int, *Tensor] {
	return func(yield func(int, *Tensor) bool) { yield(0, d.View(op, d.Shape, d.Layout)) }
}

// Load implements [Holder].
func (d Dense) Load(h *Host) { d.Fill(h) }

// Overlaps reports whether two views of one origin have an element in common.
func (u *Use) Overlaps(o *Use) bool {
	for dim := range u.Corner {
		a, b := u.along(dim), o.along(dim)
		common := false
		for i := max(0, (b.first-a.first)/a.step); i < a.count && !common; i++ {
			offset := a.first + i*a.step - b.first
			if offset >= b.count*b.step {
				break
			}
			common = offset >= 0 && offset%b.step == 0
		}
		if !common {
			return false
		}
	}
	return true
}

// Repeats reports whether two views of one origin are the same.
func (u *Use) Repeats(o *Use) bool {
	return slices.Equal(u.Corner, o.Corner) && slices.Equal(u.Dims, o.Dims) && slices.Equal(u.Steps, o.Steps) && slices.Equal(u.Shape, o.Shape)
}

type progression struct{ first, step, count int }

// along is the indices that a view takes of one dimension of its origin.
func (u *Use) along(dim int) progression {
	if i := slices.Index(u.Dims, dim); i >= 0 {
		return progression{u.Corner[dim], u.Steps[i], u.Shape[i]}
	}
	return progression{u.Corner[dim], 1, 1}
}

// Captured reports whether a capture names the tensor's address.
func (t *Tensor) Captured() bool { return t.store.pins > 0 }
