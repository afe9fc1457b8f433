package core

import (
	"slices"

	"github.com/weft/weft/dtype"
)

// Algebra is the operations on gradients that packages above this one define.
type Algebra interface {
	Add(a, b *Tensor) *Tensor
	Cast(t *Tensor, to dtype.Type) *Tensor
	Redistribute(t *Tensor, l Layout) *Tensor
}

// A Tape is the nodes that lead from some leaves to a loss, in the order of their calls.
// What is on it depends on the program and the placements alone, so every rank walks back
// through the same collectives, whichever shards are empty.
type Tape struct {
	algebra  Algebra
	rank     *Rank
	nodes    []*Node
	leaves   []*variable
	paused   int
	termwise bool // once a rule has called [Node.GiveTerm]
}

// A variable is one value of a tracked tensor. Its gradient is the sum of its terms, each
// an ordinary distributed tensor that lies as its rule left it, so that no collective runs
// before something needs it.
type variable struct {
	tape  *Tape
	rank  *Rank
	spec  Spec // with the type of its gradient
	terms []*Tensor
}

// Tracked reports whether what is computed from t now goes on a tape. Nil is not tracked.
func (t *Tensor) Tracked() bool {
	return t != nil && t.variable != nil && t.variable.tape == t.Rank.tape && t.Rank.tape.paused == 0
}

// Taping reports whether operations on tracked tensors now go on a tape.
func (r *Rank) Taping() bool { return r.tape != nil && r.tape.paused == 0 }

// OpenTape tracks some leaves until [Tape.Close].
func (r *Rank) OpenTape(op string, a Algebra, leaves []*Tensor) *Tape {
	switch {
	case r.tape != nil:
		PanicMisuse("%s is not possible inside another: there are no gradients of gradients", op)
	case r.Exact:
		PanicMisuse("%s: in exact mode the gradients would depend on the mesh: open one without mesh.Config.Exact", op)
	}
	tape := &Tape{algebra: a, rank: r}
	for i, t := range leaves {
		if Expect(op+", for a leaf", Floats, t); t.Rank.Shared != r.Shared {
			r.PanicOtherRank(op, "the leaves", t)
		}
		if t.variable != nil && t.variable.tape == tape {
			PanicMisuse("%s: leaf %d (%v) is given twice", op, i, t)
		}
		t.variable = &variable{tape: tape, rank: t.Rank, spec: t.As(dtype.F32)}
		tape.leaves = append(tape.leaves, t.variable)
	}
	r.tape = tape
	return tape
}

// Close ends the tracking, and lets go of all that the tape still holds.
func (t *Tape) Close() {
	for _, n := range t.nodes {
		n.release()
	}
	for _, v := range t.leaves {
		v.release()
	}
	t.nodes, t.leaves, t.rank.tape = nil, nil, nil
}

// Backward walks the tape from a result, given its gradient. It returns each leaf's, as float32s
// in the innermost scope that lie as [Node.Grad] says, or nil if the result does not depend on it.
func (t *Tape) Backward(result, seed *Tensor) []*Tensor {
	tracked := result.Tracked()
	if t.paused++; tracked {
		result.variable.add(seed)
	}
	t.unwind(0)
	grads := make([]*Tensor, len(t.leaves))
	for i, v := range t.leaves {
		if s := t.rank.Enter(); len(v.terms) > 0 {
			sum := v.sum(false)
			grads[i] = s.Return(sum.View("a gradient", sum.Shape, v.spec.Layout.dual()))
		} else {
			s.Return(nil)
		}
		v.release()
	}
	return grads
}

// unwind runs and drops all but the first nodes, the last first.
func (t *Tape) unwind(keep int) {
	for len(t.nodes) > keep {
		last := len(t.nodes) - 1
		n := t.nodes[last]
		if slices.ContainsFunc(n.results, func(v *variable) bool { return v != nil && len(v.terms) > 0 }) {
			s := t.rank.Enter()
			n.rule()
			s.Return(nil)
		}
		n.release()
		t.nodes[last], t.nodes = nil, t.nodes[:last]
	}
}

// record is what [Rank.Apply] does with a call while there is a tape.
func (t *Tape) record(op string, p Primitive, e *Emitter) {
	n := Begin(op, e.In...)
	if n == nil {
		return
	}
	var rule GradientRule
	n.Out = slices.Clone(e.Out)
	switch d, ok := p.(Differentiable); {
	case len(e.Out) > 0 && !slices.ContainsFunc(e.Out, (*Tensor).continuous):
	case ok:
		rule = d.Gradient(n)
	default:
		PanicMisuse("%s has no gradient, and is given a tensor that depends on a leaf: call autograd.Detach first if none should pass", op)
	}
	n.End(rule, e.Out...)
}

// continuous reports whether the tensor stands for real numbers, and so can have a gradient.
func (t *Tensor) continuous() bool { return t != nil && (!t.Type.IsInteger() || t.Quant.Present()) }

// Untracked calls f with nothing going on the tape.
func (r *Rank) Untracked(f func()) {
	if t := r.tape; t != nil {
		t.paused++
		defer func() { t.paused-- }()
	}
	f()
}

// add takes one more term, and leaves g to its owner.
func (v *variable) add(g *Tensor) {
	a := v.tape.algebra
	defer g.Rank.Enter().Return(nil)
	if g.Type != v.spec.Type {
		g = a.Cast(g, v.spec.Type)
	}
	for i, term := range v.terms {
		if term.Layout.Equal(&g.Layout) {
			v.terms[i] = a.Add(term, g).Retain()
			term.Free()
			return
		}
	}
	v.terms = append(v.terms, g.Retain())
}

// sum adds the terms up, in the innermost scope or as one of them. If it may defer, it leaves
// a partial sum along any axis where the value is replicated and a term is partial.
func (v *variable) sum(deferred bool) (sum *Tensor) {
	a, want := v.tape.algebra, v.spec.Layout.dual()
	for _, term := range v.terms {
		l := want
		for axis := range All {
			if deferred && v.spec.Layout.Is(axis, Replicated) && term.Layout[axis].State == Partial {
				l[axis] = term.Layout[axis]
			}
		}
		if !term.Layout.Equal(&l) {
			term = a.Redistribute(term, l)
		}
		if sum == nil {
			sum = term
		} else {
			sum = a.Add(sum, term)
		}
	}
	return sum
}

func (v *variable) release() {
	for _, term := range v.terms {
		term.Free()
	}
	v.terms = nil
}

// dual is how the whole gradient of a value lies.
func (l Layout) dual() Layout {
	for axis := range l {
		if l[axis].State == Partial {
			l[axis] = AxisPlacement{}
		}
	}
	return l
}
