package engine

import (
	"slices"
	"unsafe"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A Sampler draws a token from each row of some logits, on the device. Its memory
// belongs to the scope that it was made in.
type Sampler struct {
	settings *core.Tensor
	uploaded []device.Sampling
	truncate bool
}

// NewSampler is for so many rows, all greedy. Only one that truncates obeys top-k, top-p and min-p.
func NewSampler(r *mesh.Rank, rows int, truncate bool) *Sampler {
	const words = int(unsafe.Sizeof(greedy) / 8)
	s := &Sampler{core.Inside(r).New(core.Spec{Type: dtype.I64, Shape: []int{rows, words}}), slices.Repeat([]device.Sampling{greedy}, rows), truncate}
	s.upload()
	return s
}

func truncates(s device.Sampling) bool {
	return s.Temperature != 0 && (s.TopK > 0 || s.TopP < 1 || s.MinP > 0)
}

// Set says how the first rows are drawn from now on.
func (s *Sampler) Set(rows []device.Sampling) {
	if !slices.Equal(rows, s.uploaded[:len(rows)]) {
		copy(s.uploaded, rows)
		s.upload()
	}
}

func (s *Sampler) upload() { s.settings.Upload(0, bytesOf(s.uploaded)) }

func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

// Draw takes logits placed in any way, and returns a replicated [device.Scored] for
// each row. The vocabulary is never gathered. Each rank draws from its own shard, and
// the best draw wins; or, to truncate, the ranks first deal out whole rows.
func (s *Sampler) Draw(logits *tensor.Tensor) *tensor.Tensor {
	scope := core.Inside(logits).Rank.Enter()
	return core.Handle[tensor.Tensor](scope.Return(core.Inside(s.drawSummed(summed(logits, s.truncate)))))
}

func (s *Sampler) drawSummed(x *core.Tensor) *tensor.Tensor {
	drawn := core.Handle[tensor.Tensor](core.Apply("sampling", sample{s.truncate}, x, s.settings))
	if axis, sharded := x.Layout.Splitting(1); sharded {
		drawn = ccl.AllReduce(drawn, core.PublicAxis[mesh.Axis](axis), ccl.Options{Reduce: ccl.Max})
	}
	return ccl.Redistribute(drawn)
}

// summed reduces logits that are a partial sum, and keeps their shards. But if whole rows
// are wanted, or shards of the vocabulary overlap, the ranks deal out the rows.
//
// Logits that need nothing come back themselves, since a view of a graph's result is a copy.
func summed(logits *tensor.Tensor, wholeRows bool) *core.Tensor {
	x := core.Inside(logits)
	if axis, sharded := x.Layout.Splitting(1); sharded && (wholeRows || core.Overlap(x.Layout[axis].Ranges)) {
		return core.Inside(ccl.Redistribute(logits, tensor.Shard(core.PublicAxis[mesh.Axis](axis), 0)))
	}
	shards, partial := x.Layout, false
	for axis, placement := range shards {
		if placement.State == core.Partial {
			shards[axis], partial = core.AxisPlacement{}, true
		}
	}
	if !partial {
		return x
	}
	return core.Inside(ccl.Redistribute(logits, core.Placements[tensor.Placement](shards)...))
}

// sample is the primitive that draws from each rank's shard of some logits, by the
// settings of every row. Its results differ along an axis that shards the vocabulary.
type sample struct{ truncate bool }

func (sample) Accepts(input int) core.Form { return [...]core.Form{core.Floats, core.Integers}[input] }

func (sample) Infer(s *core.Signature) {
	x := s.In[0]
	layout := x.Layout
	if axis, sharded := layout.Splitting(1); sharded {
		layout = layout.With(axis, core.AxisPlacement{State: core.Partial})
	}
	s.Result(core.Spec{Type: dtype.I64, Shape: x.Shape[:1], Layout: layout})
}

func (p sample) Emit(e *core.Emitter) {
	x := e.In[0]
	e.Queue(&device.Sample{
		Dst: e.Ptr(e.Out[0]), Src: e.Ptr(x), Settings: e.Ptr(e.In[1]).Add(x.Held(0).Start * int(unsafe.Sizeof(greedy))),
		Type: x.Type, Rows: x.Local[0], Cols: x.Local[1], First: x.Held(1).Start, Truncate: p.truncate,
	})
}
