package layers

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// countTargets is the primitive that checks targets, and gives a float32 0 for each that is
// [Ignored] and 1 for the rest.
type countTargets struct{ vocabulary int }

func (countTargets) Accepts(int) core.Form { return core.Integers }

func (countTargets) Infer(s *core.Signature) { s.Result(s.In[0].As(dtype.F32)) }

func (p countTargets) Emit(e *core.Emitter) {
	n, targets, out := e.In[0].Count(), device.Array(e.Ptr(e.In[0]), 1), e.Ptr(e.Out[0])
	counts, checked := e.Scratch(dtype.I32, n), e.Scratch(dtype.I32, n)
	e.Queue(&device.Elementwise{Dst: counts, A: targets, B: device.Strided{Value: Ignored}, Type: dtype.I32, Shape: []int{n}, Combine: device.NotEqual})
	e.Queue(&device.Elementwise{Dst: checked, A: targets, B: device.Array(counts, 1), Type: dtype.I32, Shape: []int{n}, Combine: device.Mul})
	// A gather of empty rows moves nothing, and still faults on an index.
	e.Queue(&device.Gather{Dst: out, Src: counts, Indexing: device.Indexing{Index: checked, WholeRows: true, Type: dtype.F32, Outer: 1, Size: p.vocabulary, Count: n}})
	e.Queue(core.Convert(out, dtype.F32, counts, dtype.I32, n))
}

// rowStatistics is the primitive that takes a matrix of logits and their targets. Each rank that has a
// share of the vocabulary makes one row: the log-sum-exps of its share, and then the targets' logits, or
// 0 for those that it does not hold.
type rowStatistics struct{}

func (rowStatistics) Accepts(input int) core.Form {
	return [...]core.Form{core.Floats, core.Integers}[input]
}

func (rowStatistics) Infer(s *core.Signature) {
	z := s.In[0]
	spec := core.Spec{Type: dtype.F32, Shape: []int{1, 2 * z.Shape[0]}}
	if axis, split := z.Layout.Splitting(1); split {
		ranks := s.Rank.Size(axis)
		spec.Shape[0], spec.Layout[axis] = ranks, core.Split(0, ranks, 1, ranks)
	}
	s.Result(spec)
}

func (rowStatistics) Emit(e *core.Emitter) {
	z, totals := e.In[0], e.Ptr(e.Out[0])
	rows, cols := z.Rows()
	e.Queue(&device.Softmax{Dst: totals, Lines: device.Lines{Src: e.Ptr(z), Type: dtype.F32, Outer: rows, Size: cols, Inner: 1}, Form: device.LogSumExp})
	own := totals.Add(4 * rows)
	if cols == 0 {
		e.Queue(&device.Zero{Dst: own, Bytes: 4 * rows})
		return
	}
	index, held := emitLocate(e, e.In[1], z.Held(1))
	picked := e.Scratch(dtype.F32, rows)
	e.Queue(&device.Gather{Dst: picked, Src: e.Ptr(z), Indexing: device.Indexing{Index: index, Type: dtype.F32, Outer: rows, Size: cols, Count: 1, Inner: 1}})
	e.Queue(&device.Elementwise{Dst: own, A: device.Array(picked, 1), C: device.Array(held, 1), Type: dtype.F32, Shape: []int{rows}, Combine: device.Where})
}

// logitGradient is the primitive that takes a matrix of logits, and for each row its target, its
// log-sum-exp and the gradient of its loss.
type logitGradient struct{ result dtype.Type }

func (logitGradient) Accepts(int) core.Form { return core.Floats | core.Integers }

func (p logitGradient) Infer(s *core.Signature) { s.Result(s.In[0].As(p.result)) }

func (p logitGradient) Emit(e *core.Emitter) {
	z := e.In[0]
	rows, cols := z.Rows()
	e.Queue(&device.CrossEntropyGradient{
		Dst: e.Ptr(e.Out[0]), Logits: e.Ptr(z), Targets: e.Ptr(e.In[1]), LogSumExps: e.Ptr(e.In[2]), Weights: e.Ptr(e.In[3]),
		Rows: rows, Cols: cols, First: z.Held(1).Start, Type: p.result,
	})
}
