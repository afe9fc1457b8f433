package layers

import (
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

// A remake saves what an input was made from, which the tape holds anyway, and returns how to make it again.
type remake func(*core.Node) func() *core.Tensor

// multiply is the product of a layer that has no runs. Without a remake, x is saved if a rule needs it.
func (l *Linear) multiply(op string, x *core.Tensor, again remake) *core.Tensor {
	if len(l.updates) == 0 {
		return l.multiplyWeight(op, x, again)
	}
	s := l.rank.Enter()
	return s.Return(l.addUpdates(op, l.multiplyWeight(op, x, again), x, again))
}

func (l *Linear) multiplyWeight(op string, x *core.Tensor, again remake) *core.Tensor {
	n := l.begin(op, x)
	if n == nil {
		return l.forward(op, x)
	}
	s, source := l.rank.Enter(), x
	x = l.placed(op, x)
	var kept, out *core.Tensor
	input := func() *core.Tensor { return kept }
	if needed := l.head || l.needsInput(n); needed && again != nil {
		input = again(n)
	} else if needed {
		kept = n.Save(x)
	}
	n.Save(l.weight)
	if l.head {
		out = l.rank.Postpone(l.output(x, x.Shape[:len(x.Shape)-1]), core.Pending{Input: kept, Source: source, Maker: headMaker{l}})
	} else {
		out = l.forward(op, x)
	}
	n.End(func() {
		g, values := cast(n.Grad(0).Once(op), x.Type), input()
		if n.Needs(0) {
			n.Give(0, l.inputGradient(op, g))
		}
		for i, p := range l.trained {
			if n.Needs(1 + i) {
				n.Give(1+i, p.gradient(op, g, values, nil, nil).Terms(op))
			}
		}
	}, out)
	return s.Return(out)
}

func (l *Linear) forward(op string, x *core.Tensor) *core.Tensor {
	return core.Apply(op, product{l}, append([]*core.Tensor{x, l.weight, l.bias}, l.outliers.tensors()...)...)
}

// begin starts a node whose inputs are x and then the masters, if any of them is tracked.
func (l *Linear) begin(op string, x *core.Tensor) *core.Node {
	if !l.rank.Taping() {
		return nil
	}
	return core.Begin(op, l.withMasters(x)...)
}

// placed is x as the weight's columns lie.
func (l *Linear) placed(op string, x *core.Tensor) *core.Tensor {
	if x.Quant.Present() {
		core.PanicMisuse("%s: a layer whose input is quantised cannot be trained: leave out QuantActivations", op)
	}
	return x.RedistributeLocal(op, l.inputLayout(op, x))
}

// needsInput reports whether a node from [Linear.begin] wants the gradient of a weight. If not,
// the layer's input need not be saved.
func (l *Linear) needsInput(n *core.Node) bool {
	for i, p := range l.trained {
		if n.Needs(1+i) && !p.isBias() {
			return true
		}
	}
	return false
}

func cast(x *core.Tensor, to dtype.Type) *core.Tensor {
	if x.Type == to {
		return x
	}
	return core.Inside(tensor.Cast(handle(x), to))
}

// inputGradient takes the gradient of the layer's result. Its own is a partial sum over the outputs.
func (l *Linear) inputGradient(op string, g *core.Tensor) *core.Tensor {
	return core.Apply(op, transposedProduct{l}, append([]*core.Tensor{g, l.weight}, l.outliers.tensors()...)...)
}

// inputTerms is the spec of the gradient of so many rows of the layer's input.
func (l *Linear) inputTerms(t dtype.Type, rows []int) core.Spec {
	spec := core.Spec{Type: t, Shape: append(slices.Clip(rows), l.in.size), Layout: core.Layout{}.With(l.in.axis, l.in.On(len(rows)))}
	if l.packed.State == core.Sharded {
		spec.Layout[l.packed.axis].State = core.Partial
	}
	return spec
}

// transposedProduct is the primitive behind [Linear.inputGradient].
type transposedProduct struct{ layer *Linear }

func (transposedProduct) Accepts(int) core.Form { return core.Floats | core.Packed }

func (p transposedProduct) Infer(s *core.Signature) {
	g := s.In[0]
	s.Result(p.layer.inputTerms(g.Type, g.Shape[:len(g.Shape)-1]))
}

func (transposedProduct) Emit(e *core.Emitter) {
	g := e.In[0]
	rows, _ := g.Rows()
	op := &device.InputGradient{Dst: e.Ptr(e.Out[0]), Grad: e.Ptr(g), W: e.Matrix(e.In[1]), Type: g.Type, Rows: rows}
	if outliers := e.In[2:]; len(outliers) > 0 {
		emitGradientWithOutliers(e, op, outliers)
	} else {
		e.Queue(op)
	}
}

// gradient is this rank's term of a trained part's, from those of the layer's result and its input.
// If the layer is a stack, their rows are sorted by expert, and offsets says where each one's
// begin. With a sum, it is added to that.
func (p *part) gradient(op string, g, x, offsets, sum *core.Tensor) *core.Tensor {
	if p.isBias() {
		x = nil
	}
	return core.Apply(op, weightGradient{p}, g, x, offsets, sum)
}

// weightGradient is the primitive behind [part.gradient]. A bias is a weight whose one input is 1.
type weightGradient struct{ *part }

func (weightGradient) Accepts(input int) core.Form { return core.Floats | core.Integers | core.Absent }

func (p weightGradient) Infer(s *core.Signature) {
	if s.In[3] != nil {
		s.Into(3, p.master.Spec)
	} else {
		s.Result(p.master.Spec)
	}
}

func (p weightGradient) Emit(e *core.Emitter) {
	g, x, offsets, out := e.In[0], e.In[1], e.In[2], e.Out[0]
	rows, width := g.Rows()
	if out.Count() == 0 {
		return
	}
	op := &device.WeightGradient{
		Dst: e.Ptr(out), Grad: e.Ptr(g).Add(g.Type.Bytes(p.first % width)), X: e.Ptr(x), Type: g.Type,
		Rows: rows, Outputs: out.Local[0], Inputs: core.Product(out.Local[1:]), Stride: width, Accumulate: e.In[3] != nil,
	}
	if x == nil {
		op.X = e.Scratch(g.Type, rows)
		e.Queue(&device.Generate{Dst: op.X, Type: g.Type, Shape: []int{rows}, Stride: []int{0}, First: 1})
	}
	if offsets != nil {
		op.Span, op.Share = e.Ptr(offsets).Add(4*(p.first/width)), 1/float64(p.layer.stack)
	}
	e.Queue(op)
}

// Gradient hands each run its own columns.
func (join) Gradient(n *core.Node) core.GradientRule {
	return func() {
		g, column := n.Local(0), 0
		for i, x := range n.In {
			last := len(x.Shape) - 1
			own := g.Layout
			if axis, split := x.Layout.Splitting(last); split {
				own[axis] = x.Layout[axis]
			}
			n.GiveLocal(i, g.Crop(n.Op, last, column, x.Shape[last], own))
			column += x.Local[last]
		}
	}
}

// tableGradient is the primitive that sums the gradients of an [Embedding]'s results into the
// rows that this rank holds. Its inputs are those, as float32, and the ids.
type tableGradient struct{ *part }

func (tableGradient) Accepts(input int) core.Form {
	return [...]core.Form{core.Floats, core.Integers}[input]
}

func (p tableGradient) Infer(s *core.Signature) { s.Result(p.master.Spec) }

func (tableGradient) Emit(e *core.Emitter) {
	g, out := e.In[0], e.Out[0]
	rows, cols := g.Rows()
	if out.Count() == 0 {
		return
	}
	index, held := emitLocate(e, e.In[1], out.Held(0))
	own := e.Scratch(dtype.F32, rows*cols)
	e.Queue(&device.Elementwise{
		Dst: own, A: device.Array(e.Ptr(g), cols, 1), C: device.Array(held, 1, 0), Type: dtype.F32, Shape: []int{rows, cols}, Combine: device.Where,
	})
	e.Queue(&device.ScatterAdd{Dst: e.Ptr(out), Src: own, Indexing: device.Indexing{
		Index: index, WholeRows: true, Type: dtype.F32, Outer: 1, Size: out.Local[0], Count: rows, Inner: cols,
	}})
}

// emitLocate finds each id's place in a range that is not empty, and whether it is there at
// all. One that is not gets the nearest place.
func emitLocate(e *core.Emitter, ids *core.Tensor, within core.Range) (index, held device.Ptr) {
	step := func(how device.Combine, a device.Ptr, b, c device.Strided) device.Ptr {
		dst := e.Scratch(dtype.I32, ids.Count())
		e.Queue(&device.Elementwise{Dst: dst, A: device.Array(a, 1), B: b, C: c, Type: dtype.I32, Shape: []int{ids.Count()}, Combine: how})
		return dst
	}
	offset := step(device.Sub, e.Ptr(ids), device.Strided{Value: float64(within.Start)}, device.Strided{})
	index = step(device.Clamp, offset, device.Strided{}, device.Strided{Value: float64(within.Len() - 1)})
	return index, step(device.Equal, offset, device.Array(index, 1), device.Strided{})
}
