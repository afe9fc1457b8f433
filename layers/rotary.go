package layers

import (
	"cmp"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// RotaryConfig says which columns of a head a [Rotary] turns, and how.
type RotaryConfig struct {
	// Rope turns two columns for each of its frequencies. To turn part of a head, make
	// it for the width of that part.
	Rope Rope
	// Start is the first of those columns. The others pass unchanged.
	Start int
	// Interleaved pairs each column with its neighbour, as GPT-J and DeepSeek do, in
	// place of the first half with the second.
	Interleaved bool
}

// Rotary applies a [Rope] to queries or keys. One serves any number of layers.
type Rotary struct {
	rank        *core.Rank
	frequencies *core.Tensor
	op          device.Rope // with no addresses and no shape
}

// NewRotary puts a rope's frequencies on the rank.
func NewRotary(r *mesh.Rank, c RotaryConfig) *Rotary {
	if c.Start < 0 {
		core.PanicMisuse("layers.Rotary: Start must not be negative, but is %d", c.Start)
	}
	rank := core.Inside(r)
	return &Rotary{rank, c.Rope.keep(rank), device.Rope{
		Rotation: device.Rotation{Pairs: len(c.Rope.Frequencies), Scale: cmp.Or(c.Rope.Scale, 1), Dynamic: c.Rope.dynamic},
		Start:    c.Start, Interleaved: c.Interleaved,
	}}
}

// Forward rotates tokens × heads × width by each token's position in its sequence.
// The heads may be sharded, and the result lies as they do.
func (r *Rotary) Forward(x *tensor.Tensor, batch *Batch) *tensor.Tensor {
	const op = "layers.Rotary"
	s := r.rank.Enter()
	heads := batch.heads(op, x)
	batch.noteRope(r.op.Dynamic)
	return handle(s.Return(rotate{r.op, batch}.apply(op, heads, r.frequencies)))
}

// rotate's inputs are the heads, the frequencies, and the batch's tensors.
type rotate struct {
	op    device.Rope
	batch *Batch
}

func (r rotate) apply(op string, heads, frequencies *core.Tensor) *core.Tensor {
	return core.Apply(op, r, append([]*core.Tensor{heads, frequencies}, r.batch.tensors()...)...)
}

func (rotate) Accepts(int) core.Form { return core.AnyPlain | core.Absent }

func (r rotate) Infer(s *core.Signature) {
	x := s.In[0]
	if r.op.Start > x.Shape[2]-2*r.op.Pairs {
		s.PanicMisuse("the rope turns %d columns from column %d on, which the heads of the tensor (%v) do not have", 2*r.op.Pairs, r.op.Start, x)
	}
	s.Result(x.Spec)
}

func (r rotate) Emit(e *core.Emitter) {
	op, x := r.op, e.In[0]
	op.Dst, op.Src, op.Frequencies, op.Batch = e.Ptr(e.Out[0]), e.Ptr(x), e.Ptr(e.In[1]), r.batch.describe(e)
	op.Type, op.Heads, op.Width = x.Type, x.Local[1], x.Shape[2]
	e.Queue(&op)
}
