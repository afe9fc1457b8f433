package layers

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

// Gradient saves only the activation's input, from which both its value and its slope follow.
func (a activate) Gradient(n *core.Node) core.GradientRule {
	x, weights := n.Save(n.In[0]), n.Save(n.In[1])
	return func() {
		results := x.Rank.Apply(n.Op, activateGradient{a, n.Needs(1)}, x, weights, n.Grad(0))
		n.Give(0, results[0])
		n.Give(1, results[1])
	}
}

// activateGradient is the primitive that takes the inputs of an [activate] and its result's
// gradient, and gives theirs.
type activateGradient struct {
	forward   activate
	ofWeights bool
}

func (activateGradient) Accepts(int) core.Form { return core.Floats | core.Absent }

func (a activateGradient) Infer(s *core.Signature) {
	if s.Result(s.In[0].Spec); a.ofWeights {
		s.Result(core.Spec{Type: dtype.F32, Shape: s.In[1].Shape, Layout: core.Layout{core.Axis0: {State: core.Partial}}})
	}
}

func (a activateGradient) Emit(e *core.Emitter) {
	g := e.In[2]
	rows, cols := g.Rows()
	op := &device.ActivateGradient{Activate: a.forward.op(e, rows, cols), Grad: e.Ptr(g)}
	if a.ofWeights {
		op.Terms = e.Scratch(dtype.F32, rows*cols)
	}
	if e.Queue(op); a.ofWeights {
		e.Queue(&device.Reduce{Dst: e.Ptr(e.Out[1]), Lines: device.Lines{Src: op.Terms, Type: dtype.F32, Outer: rows, Size: cols, Inner: 1}, Reduction: device.Sum})
	}
}

// Gradient passes through the chosen experts' scores. The choice itself has none.
func (p route) Gradient(n *core.Node) core.GradientRule {
	logits, routing := n.Save(n.In[0]), n.Save(n.Out[1])
	return func() {
		chosen := p.chosen(routing, p.op.TopK)
		n.Give(0, n.Pullback(logits, func(logits *core.Tensor) *core.Tensor {
			weights := tensor.Gather(p.scores(logits), 1, chosen)
			if p.op.Normalize {
				weights = tensor.Div(weights, tensor.AddScalar(tensor.Unsqueeze(tensor.Sum(weights, 1), 1), device.MinWeightSum))
			}
			return core.Inside(tensor.MulScalar(weights, p.op.Scale))
		}, func(*core.Tensor) *core.Tensor { return n.Grad(0) }))
	}
}

// scores is tokens × experts.
func (g *router) scores(logits *core.Tensor) *tensor.Tensor {
	tokens, experts := logits.Rows()
	rows := tensor.Reshape(handle(logits), tensor.Shape{tokens, experts})
	if g.op.Sigmoid {
		return tensor.Sigmoid(rows)
	}
	return tensor.Softmax(rows)
}

// chosen is the expert of each choice, in rows of so many, or with a width of 0 in one dimension.
func (g *router) chosen(routing *core.Tensor, width int) *tensor.Tensor {
	choices := g.tokens(routing) * g.op.TopK
	all := tensor.Slice(handle(routing), 0, 0, choices)
	if width == 0 {
		return all
	}
	return tensor.Reshape(all, tensor.Shape{choices / width, width})
}

// ownRows is this rank's shard as a matrix of its own, for work that involves no other rank.
func ownRows(op string, t *core.Tensor) *tensor.Tensor {
	rows, cols := t.Rows()
	return handle(t.View(op, []int{rows, cols}, core.Layout{}))
}

// apply runs the product of a stack that has no runs. Its backward pass sorts the rows by
// expert, and has the stack dense for as long as one product takes.
func (p expertProduct) apply(op string, x, bias, routing *core.Tensor) *core.Tensor {
	l := p.layer
	n := l.begin(op, x)
	if n == nil {
		return core.Apply(op, p, x, l.weight, bias, routing)
	}
	x = l.placed(op, x)
	out, routing, weight := core.Apply(op, p, x, l.weight, bias, routing), n.Save(routing), n.Save(l.weight)
	var kept *core.Tensor
	if l.needsInput(n) {
		kept = n.Save(x)
	}
	n.End(func() {
		order, rows, offsets := tensor.SortByGroup(p.router.chosen(routing, p.fanout), l.stack)
		g, sorted := tensor.Gather(ownRows(op, n.Grad(0)), 0, order), (*core.Tensor)(nil)
		if n.Needs(0) {
			stack := core.Apply(op, unpackAll{x.Type}, weight)
			height, _ := x.Rows()
			sums := tensor.ScatterAdd(tensor.GroupedMatMul(g, handle(stack.View(op, stack.Local, core.Layout{})), offsets), 0, rows, height)
			n.Give(0, core.Inside(sums).View(op, x.Shape, l.inputTerms(x.Type, x.Shape[:len(x.Shape)-1]).Layout))
		}
		if kept != nil {
			sorted = core.Inside(tensor.Gather(ownRows(op, kept), 0, rows))
		}
		for i, part := range l.trained {
			if n.Needs(1+i) && (bias != nil || !part.isBias()) {
				n.Give(1+i, part.gradient(op, core.Inside(g), sorted, core.Inside(offsets), nil))
			}
		}
	}, out)
	return out
}

// apply sums each token's rows, with the biases of the layer that made them.
func (p sumExperts) apply(op string, down *Linear, each, shared, routing, weights *core.Tensor) *core.Tensor {
	var n *core.Node
	if down.rank.Taping() {
		n = core.Begin(op, down.withMasters(each, shared, weights)...)
	}
	out := core.Apply(op, p, each, shared, routing, weights, down.bias)
	if n != nil {
		n.End(p.rule(n, down, n.Save(routing), n.Save(weights), n.Save(down.bias)), out)
	}
	return out
}

func (p sumExperts) rule(n *core.Node, down *Linear, routing, weights, bias *core.Tensor) core.GradientRule {
	return func() {
		g, each := n.Grad(0), n.In[0]
		n.Give(1, g)
		repeated := core.Apply(n.Op, repeatRows{times: p.router.op.TopK, shape: each.Shape, layout: down.packed.columns()}, g)
		if n.Give(0, repeated); bias == nil {
			return
		}
		rows, chosen := handle(cast(repeated, dtype.F32)), p.router.chosen(routing, 0)
		table := handle(bias.View(n.Op, []int{down.stack, down.packed.size}, down.packed.columns()))
		n.Give(2, core.Inside(tensor.Reshape(tensor.Sum(tensor.Mul(rows, tensor.Gather(table, 0, chosen)), 1), weights.Shape)))
		sums := tensor.ScatterAdd(tensor.Mul(rows, tensor.Reshape(handle(weights), tensor.Shape{weights.Count(), 1})), 0, chosen, down.stack)
		for i, part := range down.trained {
			if n.Needs(3+i) && part.isBias() {
				n.Give(3+i, part.within(n.Op, core.Inside(sums)))
			}
		}
	}
}

// repeatRows is the primitive that gives so many copies of each row in turn.
type repeatRows struct {
	core.OnFloats
	times  int
	shape  []int
	layout core.Layout
}

func (p repeatRows) Infer(s *core.Signature) { s.Result(s.In[0].Like(p.shape, p.layout)) }

func (p repeatRows) Emit(e *core.Emitter) {
	x := e.In[0]
	rows, cols := x.Rows()
	e.Queue(&device.Elementwise{Dst: e.Ptr(e.Out[0]), A: device.Array(e.Ptr(x), cols, 0, 1), Type: x.Type, Shape: []int{rows, p.times, cols}})
}
