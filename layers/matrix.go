package layers

import (
	"iter"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/quantize"
	"github.com/weft/weft/mesh"
)

// load puts this rank's part of the weights and biases on its device, and registers each.
func (l *Linear) load(weights []Weights) {
	r := l.rank
	spec := core.Spec{Type: weights[0].Weight.Type()}
	if l.stack > 0 {
		spec.Shape = []int{l.stack}
	}
	dim := len(spec.Shape)
	spec.Shape = append(spec.Shape, l.packed.size, l.in.size)
	spec.Layout[l.packed.axis], spec.Layout[l.in.axis] = l.packed.On(dim), l.in.On(dim+1)
	for _, w := range weights {
		if w.Weight.Type() != spec.Type {
			spec.Type = dtype.F32 // the one type that holds any of them
		}
	}
	l.allocate(spec, core.Inside(weights[0].Weight))
	if slices.ContainsFunc(weights, func(w Weights) bool { return w.Bias != nil }) {
		all := sideBySide(slices.Repeat([]features{l.packed}, max(l.stack, 1)))
		l.bias = r.NewLasting(core.Spec{Type: dtype.F32, Shape: []int{all.size}, Layout: core.Layout{}.With(all.axis, all.On(0))})
		l.bias.Clear()
	}
	first := 0
	for i, w := range weights {
		p := part{layer: l, outputs: l.parts[i%len(l.parts)], index: i, first: first}
		l.register(core.Inside(w.Weight), &weightPart{p})
		if w.Bias != nil {
			l.register(core.Inside(w.Bias), &biasPart{p})
		}
		first += p.outputs.held(r).Len()
	}
}

// allocate makes room for a weight that is held as one matrix of it is.
func (l *Linear) allocate(spec core.Spec, like *core.Host) {
	if l.holding, spec.Packed = l.formats.holding(like), true; l.holding.Codes != 0 {
		spec.Type, spec.Coding = l.holding.Codes, &l.holding.Coding
	}
	l.weight = l.rank.NewLasting(spec)
}

func (l *Linear) register(h *core.Host, holder core.Holder) {
	if mesh.Device(l.rank.Kind) != mesh.Meta { // which keeps nothing, so nothing need be read
		holder.Load(h)
	}
	l.rank.Register(h, holder)
	l.loaded++
}

// A part is the outputs of one of a layer's weights.
type part struct {
	layer   *Linear
	outputs features
	index   int // among the layer's weights
	first   int // this rank's first row of them, in what is packed
	freed   bool
	master  *core.Tensor // if it is trained
}

func (p *part) Freed() bool { return p.freed }

// Free lets the memory go with the last of the layer's parameters, since they share it.
func (p *part) Free() {
	l := p.layer
	if !p.freed {
		p.freed = true
		l.freed++
	}
	if p.master != nil {
		p.master.Free()
	}
	if l.freed < l.loaded {
		return
	}
	for _, t := range append(l.outliers.tensors(), l.weight, l.bias) {
		if t != nil {
			t.Free()
		}
	}
}

type biasPart struct{ part }

func (p *biasPart) Load(h *core.Host) {
	if p.master != nil {
		p.master.Fill(h)
	}
	own := core.Values[float32](h.Slice(0, p.outputs.held(p.layer.rank)))
	p.layer.bias.Upload(dtype.F32.Bytes(p.first), core.Bytes(own))
}

func (p *biasPart) Values(op string) iter.Seq2[int, *core.Tensor] {
	return func(yield func(int, *core.Tensor) bool) {
		yield(0, p.layer.bias.Crop(op, 0, p.first, p.outputs.size, core.Layout{}.With(p.outputs.axis, p.outputs.On(0))))
	}
}

type weightPart struct{ part }

func (p *weightPart) Load(h *core.Host) {
	if p.master != nil {
		p.master.Fill(h)
	}
	l, r := p.layer, p.layer.rank
	own := func(h *core.Host) *core.Host { return h.Slice(0, p.outputs.held(r)).Slice(1, l.in.held(r)) }
	switch q := l.formats.weights; {
	case l.holding.Codes == 0:
		l.weight.LoadRows(p.first, own(h))
	case l.holding.stored:
		l.weight.LoadCodes(p.first, own(h))
	case q.Codes == dtype.U4 || l.cutsGroups(q):
		l.weight.LoadCodes(p.first, own(quantize.Host(h, q.Quant)))
	default:
		p.quantize(own(h))
	}
	l.outliers.load(own(h))
}

// cutsGroups reports whether any rank of this mesh has part of a group of inputs.
func (l *Linear) cutsGroups(q core.Quant) bool {
	_, moved := q.WholeGroups([]int{0, l.in.size}, l.in.columns())
	return moved
}

// quantize has the device quantise a weight, a few rows at a time, so that
// the floats are never all there. The ranks that share those rows take the same
// steps, since they may have to agree on scales.
func (p *weightPart) quantize(w *core.Host) {
	const op = "layers.Linear"
	l, r, chunkBytes := p.layer, p.layer.rank, 8<<20
	if mesh.Device(r.Kind) == mesh.CPU {
		chunkBytes = 1 << 20 // stays in the cache from one step to the next
	}
	q := l.formats.weights
	q.Values = w.Type
	step := (chunkBytes/w.Type.Bytes(max(l.in.size, 1))/unit + 1) * unit
	for start := 0; start < w.Shape[0] && !r.Aborted(); start += step {
		s, rows := r.Enter(), core.Range{Start: start, End: min(start+step, w.Shape[0])}
		values := r.New(core.Spec{Type: w.Type, Shape: []int{rows.Len(), l.in.size}, Layout: l.in.columns()})
		values.FillLocal(w.Slice(0, rows))
		core.Apply(op, pack{p.first + start}, quantize.Tensor(op, values, q), l.weight)
		s.Return(nil)
	}
}

// pack is the primitive that puts quantised rows into this rank's shard of a weight.
type pack struct{ first int }

func (pack) Accepts(input int) core.Form { return [...]core.Form{core.Quantized, core.Packed}[input] }

func (pack) Infer(s *core.Signature) { s.Overwrite(1) }

func (p pack) Emit(e *core.Emitter) {
	rows := e.In[0]
	m, first := e.Stack(e.In[1]).Locate(p.first)
	e.Queue(&device.Pack{Dst: m, Codes: e.Ptr(rows), Scales: e.ScalesPtr(rows), First: first, Rows: rows.Local[0]})
}

// Values widens a few rows at a time. A quantised weight gives what its codes stand for.
func (p *weightPart) Values(op string) iter.Seq2[int, *core.Tensor] {
	if p.master != nil {
		return core.Dense{Tensor: p.master}.Values(op)
	}
	const chunkValues = 2 << 20
	l, r := p.layer, p.layer.rank
	held, step, height := p.outputs.held(r), chunkValues/max(l.in.size, 1)+1, max(l.packed.held(r).Len(), 1)
	return func(yield func(int, *core.Tensor) bool) {
		for start := 0; start < p.outputs.size; start += step {
			rows := core.Range{Start: start, End: min(start+step, p.outputs.size)}
			own, ids := held.Intersect(rows), array{}
			for row := own.Start; row < own.End; row++ {
				ids.add(p.first%height + row - held.Start)
			}
			layout := core.Layout{}.With(p.outputs.axis, p.outputs.Within(rows).On(0))
			index := r.New(core.Spec{Type: dtype.I32, Shape: []int{rows.Len()}, Layout: layout})
			index.Upload(0, core.Bytes(ids.host))
			if !yield(start, core.Apply(op, unpack{l.in, p.first / height}, index, l.weight)) {
				return
			}
		}
	}
}

// unpack is the primitive that widens rows of a weight, which each rank names by their
// places in its own shard of one matrix.
type unpack struct {
	columns features
	matrix  int
}

func (unpack) Accepts(input int) core.Form { return [...]core.Form{core.Integers, core.Packed}[input] }

func (u unpack) Infer(s *core.Signature) {
	index := s.In[0]
	s.Result(core.Spec{Type: dtype.F32, Shape: []int{index.Shape[0], u.columns.size}, Layout: index.Layout.With(u.columns.axis, u.columns.On(1))})
}

func (u unpack) Emit(e *core.Emitter) {
	index, table := e.In[0], e.Stack(e.In[1]).At(u.matrix)
	e.Queue(&device.Embed{Dst: e.Ptr(e.Out[0]), IDs: e.Ptr(index), Table: table, Type: dtype.F32, Count: index.Count(), Vocabulary: table.Rows})
}
