package layers

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

func (p *part) own() *part { return p }

func (p *weightPart) masterSpec() core.Spec {
	in := p.layer.in
	return core.Spec{Type: dtype.F32, Shape: []int{p.outputs.size, in.size}, Layout: in.columns().With(p.outputs.axis, p.outputs.On(0))}
}

func (p *weightPart) copyTo(op string, master *core.Tensor) {
	core.Apply(op, masterRows{first: p.first}, p.layer.weight, master)
}

func (p *weightPart) follow(op string) {
	core.Apply(op, masterRows{first: p.first, back: true}, p.layer.weight, p.master)
}

func (p *biasPart) masterSpec() core.Spec {
	return core.Spec{Type: dtype.F32, Shape: []int{p.outputs.size}, Layout: core.Layout{}.With(p.outputs.axis, p.outputs.On(0))}
}

func (p *biasPart) copyTo(op string, master *core.Tensor) {
	core.Apply(op, masterRows{first: p.first}, p.layer.bias, master)
}

func (p *biasPart) follow(op string) {
	core.Apply(op, masterRows{first: p.first, back: true}, p.layer.bias, p.master)
}

// isBias is for a part that is trained.
func (p *part) isBias() bool { return len(p.master.Shape) == 1 }

// masterRows is the primitive that copies rows of a layer's weight or bias, its first input, to
// a master, or back.
type masterRows struct {
	first int
	back  bool
}

func (masterRows) Accepts(input int) core.Form {
	return [...]core.Form{core.Packed | core.Floats, core.Floats}[input]
}

func (p masterRows) Infer(s *core.Signature) {
	if p.back {
		s.Overwrite(0)
	} else {
		s.Overwrite(1)
	}
}

func (p masterRows) Emit(e *core.Emitter) {
	held, master := e.In[0], e.In[1]
	rows := master.Local[0]
	switch {
	case master.Count() == 0:
	case !held.Packed && p.back:
		e.CopyRange(held, p.first, master, 0, core.Range{End: rows})
	case !held.Packed:
		e.CopyRange(master, 0, held, 0, core.Range{Start: p.first, End: p.first + rows})
	case p.back:
		m, first := e.Stack(held).Locate(p.first)
		e.Queue(&device.Repack{Dst: m, Src: e.Ptr(master), First: first, Rows: rows})
	default:
		m, first := e.Stack(held).Locate(p.first)
		emitUnpack(e, e.Ptr(master), dtype.F32, m, counting(e, first, rows), rows)
	}
}

// counting is scratch space that holds so many int32s, from first on.
func counting(e *core.Emitter, first, count int) device.Ptr {
	ids := e.Scratch(dtype.I32, count)
	e.Queue(&device.Generate{Dst: ids, Type: dtype.I32, Shape: []int{count}, Stride: []int{1}, First: first})
	return ids
}

func emitUnpack(e *core.Emitter, dst device.Ptr, t dtype.Type, m device.Matrix, rows device.Ptr, count int) {
	e.Queue(&device.Embed{Dst: dst, IDs: rows, Table: m, Type: t, Count: count, Vocabulary: m.Rows})
}

// convertWeight is the primitive that copies a weight to one of another float type, a few rows at a time.
type convertWeight struct{}

func (convertWeight) Accepts(int) core.Form { return core.Packed }

func (convertWeight) Infer(s *core.Signature) { s.Overwrite(1) }

func (convertWeight) Emit(e *core.Emitter) {
	const chunkValues = 2 << 20
	from, to := e.Stack(e.In[0]), e.Stack(e.In[1])
	height, width := from.First.Rows, from.First.Cols
	step := min(chunkValues/max(width, 1)+1, height)
	ids, values := counting(e, 0, height), e.Scratch(dtype.F32, step*width)
	for i := range from.Count {
		for first := 0; first < height; first += step {
			rows := min(step, height-first)
			emitUnpack(e, values, dtype.F32, from.At(i), ids.Add(4*first), rows)
			e.Queue(&device.Repack{Dst: to.At(i), Src: values, First: first, Rows: rows})
		}
	}
}

// dense is the layer's weight as a plain tensor, whose gradient goes to any masters. It is
// for a stack whose parts are whole matrices.
func (l *Linear) dense(op string, t dtype.Type) *core.Tensor {
	n := core.Begin(op, l.withMasters()...)
	out := core.Apply(op, unpackAll{t}, l.weight)
	if n != nil {
		n.End(func() {
			g := n.Grad(0)
			for i, p := range l.trained {
				if n.Needs(i) {
					n.Give(i, p.within(op, g))
				}
			}
		}, out)
	}
	return out
}

// unpackAll is the primitive that makes a plain tensor of a weight, or of a stack.
type unpackAll struct{ to dtype.Type }

func (unpackAll) Accepts(int) core.Form { return core.Packed }

func (u unpackAll) Infer(s *core.Signature) { s.Result(s.In[0].As(u.to)) }

func (u unpackAll) Emit(e *core.Emitter) {
	stack := e.Stack(e.In[0])
	rows, cols := stack.First.Rows, stack.First.Cols
	ids := counting(e, 0, rows)
	for i := range stack.Count {
		emitUnpack(e, e.Ptr(e.Out[0]).Add(u.to.Bytes(i*rows*cols)), u.to, stack.At(i), ids, rows)
	}
}

// within is what a trained part has of a tensor that is laid out as all of its layer's
// weight or bias is. It lies as the master does.
func (p *part) within(op string, all *core.Tensor) *core.Tensor {
	return core.Apply(op, partOf{part: p}, all)
}

type partOf struct {
	core.OnFloats
	part *part
}

func (p partOf) Infer(s *core.Signature) { s.Result(p.part.master.Spec) }

func (p partOf) Emit(e *core.Emitter) {
	all, out := e.In[0], e.Out[0]
	if out.Count() > 0 {
		first := p.part.first * core.Product(out.Local[1:])
		e.Queue(core.Convert(e.Ptr(out), out.Type, e.Ptr(all).Add(all.Type.Bytes(first)), all.Type, out.Count()))
	}
}
