package core

import "slices"

// Pending is how to compute a tensor that has no values yet. Logits are far larger than what
// they are made from, and a loss that knows the recipe can take them a few rows at a time.
// Whatever else asks for their address has them computed, so no other code need know.
type Pending struct {
	// Input is saved on the tape, and so the recipe lasts no longer than that. Source is the
	// tensor that its gradient goes to.
	Input, Source *Tensor
	// Maker turns rows of Input into those of the first pending tensor.
	Maker interface {
		Make(op string, input *Tensor) *Tensor
	}
	first *Tensor       // stands for that one on the tape, once there are steps
	steps []pendingStep // from the first to this one
}

type pendingStep struct {
	op        string
	primitive Primitive
}

// RowWise is a [Primitive] that may leave a pending tensor pending.
type RowWise interface {
	// RowWise reports whether, given only x, it makes one result of x's type and shape, each
	// row from that row alone, and would do the same for any number of rows.
	RowWise(x *Tensor) bool
}

// Postpone makes a tensor that is computed when it is first needed.
func (r *Rank) Postpone(spec Spec, p Pending) *Tensor {
	r.settle(&spec.Layout)
	return r.scopes.adopt(&Tensor{Spec: spec, Rank: r, Local: r.LocalShape(spec.Shape, &spec.Layout), store: new(storage), pending: &p})
}

// Pending is nil if the tensor has values.
func (t *Tensor) Pending() *Pending { return t.pending }

// Plain reports whether the tensor is just what its Maker gives.
func (p *Pending) Plain() bool { return len(p.steps) == 0 }

// Finish takes some rows of what the Maker gives to those of the pending tensor.
func (p *Pending) Finish(rows *Tensor) *Tensor {
	for _, s := range p.steps {
		rows = Apply(s.op, s.primitive, rows)
	}
	return rows
}

// postponeStep is the result of a primitive whose one input is pending, or nil if it must run now.
func (r *Rank) postponeStep(op string, primitive Primitive, x *Tensor) *Tensor {
	if rowWise, ok := primitive.(RowWise); !ok || !x.Tracked() || !rowWise.RowWise(x) {
		return nil
	}
	f := r.push(op, []*Tensor{x})
	primitive.Infer(&f.signature)
	spec, p := f.signature.results[0].Spec, *x.pending
	r.pop(f)
	if p.Plain() {
		p.first = &Tensor{Spec: x.Spec, Rank: r, Local: x.Local, variable: x.variable}
	}
	p.steps = append(slices.Clip(p.steps), pendingStep{op, primitive})
	n := Begin(op, p.first)
	out := r.Postpone(spec, p)
	n.End(func() {
		n.Give(0, n.Pullback(p.Maker.Make(op, p.Input), p.Finish, func(*Tensor) *Tensor { return n.Deferred(0) }))
	}, out)
	return out
}

// compute gives a pending tensor its values.
func (t *Tensor) compute() {
	const op = "computing logits"
	p, r := t.pending, t.Rank
	if p.Input.Freed() {
		PanicMisuse("the logits (%v) were never computed whole, and autograd.Grad has returned: to keep them, call autograd.Detach inside it", t)
	}
	defer r.Enter().Return(nil)
	r.Untracked(func() {
		values := p.Finish(p.Maker.Make(op, p.Input))
		t.pending = nil
		t.attach(values.store)
	})
}

// Pullback is the gradient by x of f(x), given a function from f's result to that result's gradient. It
// is for a rule, or for what stands between [Begin] and [Node.End], whose forward pass has rules already.
func (n *Node) Pullback(x *Tensor, f, gradient func(*Tensor) *Tensor) *Tensor {
	t := n.tape
	v, paused, keep := &variable{tape: t, rank: x.Rank, spec: x.As(x.Type)}, t.paused, len(t.nodes)
	defer v.release()
	x = x.View(n.Op, x.Shape, x.Layout)
	x.variable, t.paused = v, 0
	y := f(x)
	t.paused = paused
	y.variable.add(gradient(y))
	t.unwind(keep)
	sum := v.sum(false)
	return sum.View(n.Op, sum.Shape, sum.Layout)
}
