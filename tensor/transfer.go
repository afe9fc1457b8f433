package tensor

import (
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
)

// FromSlice makes a tensor from its global values, row-major, which are the
// same on every rank. Each rank keeps its shard. Of a partial sum, the first
// rank holds the values and the others hold zeros.
func FromSlice[T dtype.Element](r *mesh.Rank, values []T, shape Shape, placements ...Placement) *Tensor {
	return FromHost(r, NewHost(values, shape), placements...)
}

// FromHost is [FromSlice] for a [Host]. If that has a name, the tensor is a parameter.
func FromHost(r *mesh.Rank, h *Host, placements ...Placement) *Tensor {
	src := core.Inside(h)
	if src == nil {
		core.PanicMisuse("tensor.FromHost: the array is nil")
	}
	t := blank(r, src.Type, src.Shape, placements)
	t.Fill(src)
	if _, partial := t.Layout.Find(core.Partial); src.Source.Name != "" && !partial {
		t.Rank.Register(src, core.Dense{Tensor: t})
	}
	return handle(t)
}

// FromLocal makes a tensor of the given global shape from each rank's own
// values: its shard, or its term of a partial sum.
func FromLocal[T dtype.Element](r *mesh.Rank, values []T, shape Shape, placements ...Placement) *Tensor {
	t := blank(r, dtype.Of[T](), shape, placements)
	checkValues("tensor.FromLocal", t, values, t.Local)
	t.Upload(0, core.Bytes(values))
	return handle(t)
}

// Zeros makes a tensor of zeros.
func Zeros(r *mesh.Rank, t dtype.Type, shape Shape, placements ...Placement) *Tensor {
	out := blank(r, t, shape, placements)
	out.Clear()
	return handle(out)
}

func blank(r *mesh.Rank, t dtype.Type, shape []int, placements []Placement) *core.Tensor {
	rank := core.Inside(r)
	if t.Size() == 0 {
		core.PanicMisuse("%v is not an element type", t)
	}
	if t.Bytes(8) < 8 {
		core.PanicMisuse("a tensor of %v needs scales: call quant.Quantize", t)
	}
	core.CheckShape(shape)
	layout, inHeap := core.Resolve(rank, shape, placements)
	spec := core.Spec{Type: t, Shape: slices.Clone(shape), Layout: layout}
	if inHeap {
		return rank.NewInHeap(spec)
	}
	return rank.New(spec)
}

func checkValues[T dtype.Element](op string, t *core.Tensor, values []T, shape []int) {
	if given := dtype.Of[T](); given != t.Type {
		core.PanicMisuse("%s: the values are %v, but the tensor (%v) is not", op, given, t)
	}
	if n := core.Product(shape); n != len(values) {
		core.PanicMisuse("%s: %d values were given for shape %v of the tensor (%v)", op, len(values), shape, t)
	}
}

// Write replaces a tensor's values with global ones, as [FromSlice] takes them.
// It is how a capture's inputs change between replays.
func Write[T dtype.Element](t *Tensor, values []T) {
	c := writable("tensor.Write", t)
	checkValues("tensor.Write", c, values, c.Shape)
	c.Fill(core.NewHost(c.Type, c.Shape, core.Bytes(values)))
	c.Written()
}

// WriteLocal replaces this rank's values, as [FromLocal] takes them.
func WriteLocal[T dtype.Element](t *Tensor, values []T) {
	c := writable("tensor.WriteLocal", t)
	checkValues("tensor.WriteLocal", c, values, c.Local)
	c.Upload(0, core.Bytes(values))
	c.Written()
}

func writable(op string, t *Tensor) *core.Tensor {
	c := core.Inside(t)
	core.Expect(op, core.AnyPlain, c)
	c.Rank.RequireEager("writing to a tensor from the host")
	return c
}

// Assign replaces dst's values with those of src, which has the same type,
// shape and placement. It is how a result gets into the symmetric heap.
func Assign(dst, src *Tensor) { core.Inside(src).AssignTo("tensor.Assign", core.Inside(dst)) }

// Read waits for a replicated tensor and returns its values. T is its element
// type, or a wider one such as float32 for bf16. If any rank has failed, Read
// returns the first cause.
func Read[T dtype.Element](t *Tensor) ([]T, error) {
	c := core.Inside(t)
	core.Expect("tensor.Read", core.AnyPlain|core.Quantized, c)
	c.RedistributeLocal("tensor.Read", core.Layout{})
	return ReadLocal[T](t)
}

// ReadLocal is [Read] for this rank's shard or term, however the tensor lies.
// Of a quantised tensor it returns the codes, which float32 holds in any format.
func ReadLocal[T dtype.Element](t *Tensor) ([]T, error) {
	c := core.Inside(t)
	core.Expect("tensor.ReadLocal", core.AnyPlain|core.Quantized, c)
	want := dtype.Of[T]()
	if !core.Widens(c.Type, want) {
		core.PanicMisuse("a tensor (%v) cannot be read as %v: call tensor.Cast first", c, want)
	}
	if c.Type == want {
		values := make([]T, c.Count())
		if err := c.Download(core.Bytes(values), 0); err != nil {
			return nil, err
		}
		return values, nil
	}
	data := make([]byte, c.Bytes())
	if err := c.Download(data, 0); err != nil {
		return nil, err
	}
	return core.Decode[T](c.Type, data), nil
}
