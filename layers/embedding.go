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
		core.Refuse("layers.Embedding: activations must be f32, f16 or bf16, not %v", activations)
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
	c, r, hidden, vocabulary := core.Inside(ids), e.table.rank, e.table.in, e.table.packed
	core.Check(op, c)
	checkRank(op, r, c)
	if c.Type != dtype.I32 {
		core.Refuse("%s: ids must be i32, but the tensor is %v", op, c)
	}
	c.Conform(op, core.Layout{})
	dims := len(c.Shape)
	out := r.New(e.activations, append(c.Shape[:dims:dims], hidden.size), core.Layout{{State: core.Partial}, hidden.on(dims)})
	r.Run(&device.Embed{
		Dst: out.Ptr(), IDs: c.Ptr(), Table: e.table.matrix, Type: out.Type,
		Count: c.Count(), First: vocabulary.held(r).Start, Vocabulary: vocabulary.size,
	})
	if r.Exact {
		// Summed with its peers' zeros, a −0 becomes +0. So it must on one rank.
		defer out.Free()
		return tensor.AddScalar(handle(out), 0)
	}
	return handle(out)
}
