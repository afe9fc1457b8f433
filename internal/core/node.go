package core

import "slices"

// Differentiable is a [Primitive] that has a gradient. One that is not refuses a tracked
// input, unless all its results are integers.
type Differentiable interface {
	// Gradient is called after Emit, if an input is tracked. It saves what its rule will
	// need. With a nil rule the results are constants.
	Gradient(*Node) GradientRule
}

// A GradientRule takes the gradients of its node's results and gives those of its inputs. It runs
// in a scope of its own, with nothing tracked, and only if some result has a gradient.
type GradientRule func()

// A Node is one call on the tape. A gradient is an ordinary distributed tensor, whose global
// value is the derivative of the loss by the global value of another. So a rule that is written
// with operations on whole tensors is right on every mesh, and may give a gradient that lies in
// any way. A rule that works on shards uses [Node.Local] and [Node.GiveLocal].
type Node struct {
	Op string
	// In and Out are the inputs as they were placed, and the results. A rule may look at their
	// specs. For their values it must have called Save.
	In, Out []*Tensor

	tape            *Tape
	inputs, results []*variable // nil where there is no gradient
	saved           []savedTensor
	rule            GradientRule
	whole           [NumAxes]bool // the axes along which Local has left each rank all of the gradient
	placed          []*Tensor     // by Local
}

type savedTensor struct{ of, held *Tensor }

// Begin starts one node for several calls, which stay off the tape until [Node.End]. It
// returns nil if no input is tracked. Inputs may be nil.
func Begin(op string, inputs ...*Tensor) *Node {
	i := slices.IndexFunc(inputs, (*Tensor).Tracked)
	if i < 0 {
		return nil
	}
	return inputs[i].Rank.tape.begin(op, inputs)
}

func (t *Tape) begin(op string, inputs []*Tensor) *Node {
	n := &Node{Op: op, In: slices.Clone(inputs), tape: t, inputs: make([]*variable, len(inputs))}
	for i, x := range inputs {
		if x.Tracked() {
			n.inputs[i] = x.variable
		}
	}
	t.paused++
	t.nodes = append(t.nodes, n)
	return n
}

// End tracks the results that are not nil or integers, and does nothing to a nil node.
func (n *Node) End(rule GradientRule, results ...*Tensor) {
	if n == nil {
		return
	}
	n.tape.paused--
	n.rule, n.Out, n.results = rule, slices.Clone(results), make([]*variable, len(results))
	for i, t := range results {
		switch {
		case !t.continuous():
		case rule == nil:
			t.variable = nil
		case t.Quant.Present():
			PanicMisuse("%s: a quantised result has no gradient: train without quantised activations, or call autograd.Detach first", n.Op)
		default:
			t.variable = &variable{tape: n.tape, rank: t.Rank, spec: t.As(t.Type)}
			n.results[i] = t.variable
		}
	}
}

// Needs reports whether an input's gradient is wanted. It is false of a nil node.
func (n *Node) Needs(input int) bool { return n != nil && n.inputs[input] != nil }

// Save returns t's values, which outlast its scope and are freed once the rule has run. Until
// then it is an error to change t. It makes no copy, and is nil for a nil node or tensor.
func (n *Node) Save(t *Tensor) *Tensor {
	if n == nil || t == nil {
		return nil
	}
	Check(n.Op, t)
	held := &Tensor{Spec: t.Spec, Rank: t.Rank, Local: t.Local}
	if p := t.ptr(); t.store.inHeap { // which is small, and could not hold a whole pass
		held.attach(t.Rank.allocate(t.storageBytes()))
		t.copyTo(held.store.ptr, p, t.Rank.queue)
	} else {
		held.attach(t.store)
	}
	t.saves++
	n.saved = append(n.saved, savedTensor{t, held})
	return held
}

func (n *Node) release() {
	for _, s := range n.saved {
		s.of.saves--
		s.held.Free()
	}
	for _, v := range n.results {
		if v != nil {
			v.release()
		}
	}
	n.saved = nil
}

// Grad is the gradient of a result, in the result's type, or nil if it has none. It is sharded as the
// result is, with equal copies where shards overlap, and replicated along every other axis.
// The rule neither changes nor frees it.
func (n *Node) Grad(result int) *Tensor { return n.sum(result, false) }

// Deferred is Grad, but may still be a partial sum along axes where the result is replicated.
// A rule is linear in it, so one that can take that saves a collective.
func (n *Node) Deferred(result int) *Tensor { return n.sum(result, true) }

func (n *Node) sum(result int, deferred bool) *Tensor {
	if v := n.results[result]; v != nil {
		return v.sum(deferred)
	}
	return nil
}

// Give adds g to an input's gradient, if that is wanted and g is not nil. It has the input's
// shape, any float type and any placement, and still belongs to the rule.
func (n *Node) Give(input int, g *Tensor) {
	v := n.inputs[input]
	if v == nil || g == nil {
		return
	}
	Expect(n.Op+", for its gradient", Floats, g)
	v.rank.PanicOtherRank(n.Op, "an input and its gradient", g)
	if !slices.Equal(g.Shape, v.spec.Shape) {
		PanicMisuse("%s: the gradient (%v) of input %d must have its shape, %v", n.Op, g, input, v.spec.Shape)
	}
	v.add(g)
}

// GiveAll is Give for a user's rule, which has a gradient or nil for each input.
func (n *Node) GiveAll(grads []*Tensor) {
	if len(grads) != len(n.In) {
		PanicMisuse("%s: there are %d gradients for its %d inputs: give nil for an input that has none", n.Op, len(grads), len(n.In))
	}
	for i, g := range grads {
		n.Give(i, g)
	}
}

// GiveTerm is Give for a call that takes the terms of a partial sum one by one, as a maximum
// over ranks does. Each rank's g is that of its own term, though it is called replicated.
func (n *Node) GiveTerm(input int, g *Tensor) {
	n.tape.termwise = true
	n.Give(input, g)
}

// Pass is the rule of a call whose first result has the global value of its first input.
func (n *Node) Pass() {
	for _, term := range n.results[0].terms {
		n.Give(0, term)
	}
}

// Local is for a call that does not communicate. It is the gradient of this rank's own array of
// a result, or nil: the copies of a replicated axis or an overlap get terms that add up to
// the whole. The rule applies the transpose of what this rank did, and calls GiveLocal.
func (n *Node) Local(result int) *Tensor {
	if n.placed == nil {
		n.placeLocal()
	}
	return n.placed[result]
}

// placeLocal keeps a gradient whole along an axis where every rank did the same.
func (n *Node) placeLocal() {
	for i := range n.results {
		n.placed = append(n.placed, n.Deferred(i))
	}
	all, r := slices.Concat(n.In, n.Out, n.placed), n.Out[0].Rank
	for axis := range Axis(r.Axes) {
		n.whole[axis] = !slices.ContainsFunc(all, func(t *Tensor) bool { return t != nil && !t.Layout.Is(axis, Replicated) })
	}
	for i, g := range n.placed {
		if g != nil {
			n.placed[i] = g.Once(n.Op).RedistributeLocal(n.Op, n.localLayout(n.Out[i]))
		}
	}
}

func (n *Node) localLayout(t *Tensor) Layout {
	l := t.Layout.dual()
	for axis := range Axis(t.Rank.Axes) {
		if t.Layout.Is(axis, Replicated) && !n.whole[axis] {
			l[axis].State = Partial
		}
	}
	return l
}

// GiveLocal is Give for the gradient of this rank's own array of an input, computed from [Node.Local].
// Only g's elements matter, and not its shape or placement. The terms of all copies are summed.
func (n *Node) GiveLocal(input int, g *Tensor) {
	if x := n.In[input]; n.Needs(input) && g != nil {
		if g.Count() != x.Count() {
			PanicMisuse("%s: this rank's gradient of input %d has shape %v, and its shard %v", n.Op, input, g.Local, x.Local)
		}
		n.Give(input, g.View(n.Op, x.Shape, n.localLayout(x)).Terms(n.Op))
	}
}
