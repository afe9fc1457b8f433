package tensor

import (
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
)

// ToSub is a sub-mesh's own part of x, as a tensor of that view; see [mesh.Rank.Sub].
// Along the axes that the view leaves out it is the sub-mesh's shard, its term of a
// partial sum, or its copy. Along the others it lies as x does. Like [Reshape], it
// makes no copy.
func ToSub(sub *mesh.Rank, x *Tensor) *Tensor {
	return apply("tensor.ToSub", toSub{sub: core.Inside(sub)}, x)
}

// FromSub is the inverse of [ToSub], and is to sub-meshes what [FromLocal] is to ranks.
// It makes a tensor of r, of the given global shape, from each sub-mesh's own x. The
// placements say what x is along the axes that the sub-mesh leaves out: a shard, a term,
// or where there is none a copy, which must then be the same in each. It makes no copy.
//
//	sum := ccl.AllReduce(tensor.FromSub(r, x, x.Shape(), tensor.Partial(mesh.Axis2)), mesh.Axis2)
func FromSub(r *mesh.Rank, x *Tensor, shape Shape, placements ...Placement) *Tensor {
	return apply("tensor.FromSub", fromSub{whole: core.Inside(r), shape: slices.Clone(shape), placements: placements}, x)
}

// betweenViews is what the two have in common. An exact sum cannot pass, as it lasts only
// while it is partial along axis 0, which may be another axis in another view.
type betweenViews struct{}

func (betweenViews) Accepts(int) core.Form { return core.AnyPlain | core.Quantized }

func (betweenViews) Emit(*core.Emitter) {}

// enter makes the result another view's. Two views have no group of all ranks in common.
func (betweenViews) enter(s *core.Signature, r *core.Rank) {
	if x := s.In[0]; r != s.Rank && x.Layout.Is(core.All, core.Sharded) {
		s.PanicMisuse("the tensor (%v) is sharded along mesh.All, which means other ranks in another view: call ccl.Redistribute to shard it along one axis", x)
	}
	s.Rank = r
}

type toSub struct {
	betweenViews
	sub *core.Rank
}

func (p toSub) Infer(s *core.Signature) {
	x := s.In[0]
	if p.sub == x.Rank {
		s.View(0, x.Spec)
		return
	}
	var inner core.Layout
	outer := x.Layout
	for i, axis := range x.Rank.AxesOf(s.Op, p.sub) {
		inner[i], outer[axis] = outer[axis], core.AxisPlacement{}
	}
	p.enter(s, p.sub)
	s.View(0, x.Like(x.Rank.LocalShape(x.Shape, &outer), inner))
}

// Gradient adds up the gradients of the sub-meshes that were given copies.
func (p toSub) Gradient(n *core.Node) core.GradientRule {
	x := n.In[0]
	if p.sub == x.Rank {
		return n.Pass
	}
	return func() {
		g, inner := n.Deferred(0), x.Rank.AxesOf(n.Op, p.sub)
		layout := termsOf(x)
		for i, axis := range inner {
			layout[axis] = g.Layout[i]
		}
		g = core.Apply(n.Op, relabel{rank: x.Rank, spec: g.Like(x.Shape, layout)}, g)
		for _, axis := range inner {
			if g.Layout[axis].State == core.Sharded && core.Overlap(g.Layout[axis].Ranges) {
				g = g.Disjoint(n.Op, axis) // these are copies, and not terms
			}
		}
		n.Give(0, g.Terms(n.Op))
	}
}

type fromSub struct {
	betweenViews
	whole      *core.Rank
	shape      []int
	placements []Placement
}

func (p fromSub) Infer(s *core.Signature) {
	x := s.In[0]
	axes := p.whole.AxesOf(s.Op, x.Rank)
	p.enter(s, p.whole)
	core.CheckShape(p.shape)
	layout, inHeap := core.Resolve(p.whole, p.shape, p.placements)
	if inHeap {
		s.PanicMisuse("to move a result into the heap, use tensor.Assign")
	}
	for _, axis := range axes {
		if !layout.Is(axis, core.Replicated) {
			s.PanicMisuse("%v is an axis of the sub-mesh, where the tensor (%v) keeps its placement: place it only along the others", axis, x)
		}
	}
	if own := p.whole.LocalShape(p.shape, &layout); !slices.Equal(own, x.Shape) {
		s.PanicMisuse("this sub-mesh's part of shape %v, %v, has shape %v, which the tensor (%v) has not", p.shape, &layout, own, x)
	}
	_, partial := layout.Find(core.Partial)
	if _, split := layout.Splitting(len(p.shape) - 1); x.Quant.Present() && (partial || split && x.Quant.NeedsWholeRows()) {
		s.PanicMisuse("the tensor (%v) has scales of its own in each sub-mesh, so it cannot be %v: call quant.Dequantize first", x, &layout)
	}
	if x.Rank == p.whole {
		layout = x.Layout
	}
	for i, axis := range axes {
		layout[axis] = x.Layout[i]
	}
	s.View(0, x.Like(p.shape, layout))
}

// Gradient gives that of a value that several sub-meshes hold to the first of them alone.
func (p fromSub) Gradient(n *core.Node) core.GradientRule {
	x, out := n.In[0], n.Out[0]
	if p.whole == x.Rank {
		return n.Pass
	}
	return func() {
		g, inner := n.Deferred(0), p.whole.AxesOf(n.Op, x.Rank)
		want := termsOf(out)
		var layout core.Layout
		for i, axis := range inner {
			want[axis], layout[i] = g.Layout[axis], g.Layout[axis]
		}
		g = g.Once(n.Op).RedistributeLocal(n.Op, want)
		n.Give(0, core.Apply(n.Op, relabel{rank: x.Rank, spec: g.Like(x.Shape, layout)}, g).Terms(n.Op))
	}
}

// termsOf is how x's gradient lies if each rank has that of its own array.
func termsOf(x *core.Tensor) core.Layout {
	layout := x.Layout
	for axis := range x.Rank.Axes {
		switch a := &layout[axis]; a.State {
		case core.Replicated:
			a.State = core.Partial
		case core.Partial:
			a.State = core.Replicated
		}
	}
	return layout
}

// relabel is the same local elements, as a tensor of another view.
type relabel struct {
	betweenViews
	rank *core.Rank
	spec core.Spec
}

func (p relabel) Infer(s *core.Signature) {
	s.Rank = p.rank
	s.View(0, p.spec)
}
