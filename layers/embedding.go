package layers

import (
	"cmp"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// EmbeddingConfig describes an [Embedding].
type EmbeddingConfig struct {
	// Table is vocabulary × hidden. Its rows are looked up as Precision's activations.
	Table     *tensor.Host
	Precision Precision
}

// Embedding is a table of vocabulary × hidden.
type Embedding struct {
	table       *Linear
	activations dtype.Type
}

// NewEmbedding loads a table.
func NewEmbedding(r *mesh.Rank, c EmbeddingConfig) *Embedding {
	activations := cmp.Or(c.Precision.Activations, dtype.F32)
	if !activations.IsFloat() {
		core.PanicMisuse("layers.Embedding: activations must be f32, f16 or bf16, not %v", activations)
	}
	w := Weights{Weight: c.Table}
	w.shape("layers.Embedding")
	return &Embedding{NewLMHead(r, LMHeadConfig{w, c.Precision}), activations}
}

// LMHead is the head that is tied to the table, and shares its memory.
func (e *Embedding) LMHead() *Linear { return e.table }

// Forward looks up replicated int32 ids. Each rank supplies the rows that it
// holds, so the result is a partial sum along axis 0. An id that is not in the
// table is a fault.
func (e *Embedding) Forward(ids *tensor.Tensor) *tensor.Tensor {
	const op = "layers.Embedding"
	e.table.checkHeld(op)
	out := handle(e.lookUp(op, core.Inside(ids)))
	if e.table.rank.Exact {
		// Summed with its peers' zeros, a −0 becomes +0. So it must on one rank.
		defer out.Free()
		return tensor.AddScalar(out, 0)
	}
	return out
}

func (e *Embedding) lookUp(op string, ids *core.Tensor) *core.Tensor {
	n := e.table.begin(op, nil)
	out := core.Apply(op, embed{e}, ids, e.table.weight)
	if n != nil {
		ids := n.Save(ids)
		n.End(func() { n.Give(1, core.Apply(op, tableGradient{e.table.trained[0]}, cast(n.Grad(0), dtype.F32), ids)) }, out)
	}
	return out
}

// embed is the primitive that looks ids up in a table.
type embed struct{ layer *Embedding }

func (embed) Accepts(input int) core.Form { return [...]core.Form{core.AnyPlain, core.Packed}[input] }

func (p embed) Infer(s *core.Signature) {
	ids, hidden := s.In[0], p.layer.table.in
	if ids.Type != dtype.I32 {
		s.PanicMisuse("ids must be i32, but the tensor is %v", ids)
	}
	s.Place(0, core.Layout{})
	dims := len(ids.Shape)
	s.Result(core.Spec{Type: p.layer.activations, Shape: append(ids.Shape[:dims:dims], hidden.size), Layout: core.Layout{{State: core.Partial}, hidden.On(dims)}})
}

func (embed) Emit(e *core.Emitter) {
	ids, table, out := e.In[0], e.In[1], e.Out[0]
	e.Queue(&device.Embed{
		Dst: e.Ptr(out), IDs: e.Ptr(ids), Table: e.Matrix(table), Type: out.Type,
		Count: ids.Count(), First: table.Held(0).Start, Vocabulary: table.Shape[0],
	})
}
