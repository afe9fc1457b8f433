package tensor

import (
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu"
	"github.com/weft/weft/mesh"
)

// Op is an operation of your own. It computes each rank's shard of a result
// from that rank's shards of its inputs, all seen as float32. It is queued and
// captured like any other, so its bodies run again at every replay.
type Op struct {
	// Name is for messages, and is the name of the CUDA kernel.
	Name string
	// Go is the body on a CPU. It must fill Out, and neither change an input nor
	// keep any slice. Ranks call it at the same time.
	Go func(*Args)
	// CUDA is the body on a GPU, or empty if the operation has none. NVRTC
	// compiles it, with no headers, after
	//
	//	struct Block { float* values; long long rows, cols, firstCol; };
	//	struct Args { Block out, in[8]; float scalars[8]; };
	//
	// It defines extern "C" __global__ void Name(Args a), which runs in blocks of
	// 256 threads, with at least a thread for each element of the output.
	CUDA string
	// Linear says that the operation distributes over a sum of its inputs. Only
	// then may they be partial sums.
	Linear bool
	// Needs is what the operation needs of each input. The last stands for the rest.
	//
	// If it is empty, the Go body is first tried on a little made-up data, whole and in
	// shards, and the operation is refused if the way its input is cut changes its answer.
	Needs []Need
	// Gradient lets the operation be trained through. It is given the call, its result and that
	// result's gradient, which is sharded alike and is no partial sum. It returns a gradient for
	// each input, or nil, of that input's shape and in any placement. It may call any operation.
	Gradient func(c Call, result, grad *Tensor) []*Tensor
}

// Need is what an [Op] needs of an input.
type Need uint8

// The needs.
const (
	// Elements is enough for an operation that works element by element. An input with the
	// first one's shape, or the end of it, is cut down to lie as that does, as in [Add].
	Elements Need = iota
	// WholeRows is the same, but refuses an input whose last dimension is sharded.
	WholeRows
	// AsPlaced takes each rank's shard as it lies, whatever that is.
	AsPlaced
)

// Args is what an [Op] works on.
type Args struct {
	Out     Block
	In      []Block
	Scalars []float32
}

// Block is one rank's shard of a tensor, as a row-major matrix whose columns are
// the last dimension.
type Block struct {
	Values     []float32
	Rows, Cols int
	// FirstCol is the index of column 0 in the whole tensor.
	FirstCol int
}

// Call is one use of an [Op].
type Call struct {
	// Inputs are from 1 to 8 tensors of float types.
	Inputs []*Tensor
	// Scalars are up to 8 numbers.
	Scalars []float32
	// The result has the first input's type. It also has its shape and placement,
	// unless Shape is set: then these describe it.
	Shape      Shape
	Placements []Placement
}

// Apply is [Op.Call] for a result like the first input.
func (op *Op) Apply(inputs ...*Tensor) *Tensor { return op.Call(Call{Inputs: inputs}) }

// Call queues the operation. A rank whose shard of the result is empty skips it.
func (op *Op) Call(c Call) *Tensor {
	switch {
	case op.Name == "" || op.Go == nil:
		core.PanicMisuse("a tensor.Op needs a Name and a Go body")
	case len(c.Inputs) == 0 || max(len(c.Inputs), len(c.Scalars)) > device.MaxCustom:
		core.PanicMisuse("%s: an operation takes from 1 to 8 inputs and at most 8 scalars, not %d and %d", op.Name, len(c.Inputs), len(c.Scalars))
	}
	c.Scalars = slices.Clone(c.Scalars)
	return apply(op.Name, custom{op: op, call: c}, c.Inputs...)
}

type custom struct {
	core.OnFloats
	op   *Op
	call Call
}

func (c custom) Infer(s *core.Signature) {
	op, first := c.op, s.In[0]
	switch {
	case c.call.Shape == nil && c.call.Placements != nil:
		s.PanicMisuse("placements of the result need its Shape")
	case s.Rank.Kind == string(mesh.CUDA) && op.CUDA == "":
		core.PanicMisuse("%s has no CUDA source, so it cannot run on a GPU", op.Name)
	}
	for i, x := range s.In {
		if !op.Linear {
			x.RequireSummed(op.Name)
		}
		c.place(s, i)
	}
	result := first.Spec
	if c.call.Shape != nil {
		core.CheckShape(c.call.Shape)
		result.Shape = slices.Clone(c.call.Shape)
		result.Layout, _ = core.Resolve(s.Rank, result.Shape, c.call.Placements)
	}
	if len(op.Needs) == 0 && c.call.Shape == nil {
		op.checkCuts(s.In, c.call.Scalars)
	}
	for axis, placement := range first.Layout {
		if placement.State == core.Sharded && c.need(0) != AsPlaced && result.Layout.Is(core.Axis(axis), core.Replicated) {
			s.PanicMisuse("its result is replicated along %v, but each rank sees only its shard of the tensor (%v): call ccl.AllGather, or place the result", core.Axis(axis), first)
		}
	}
	s.Result(result)
}

func (c custom) need(input int) Need {
	if needs := c.op.Needs; len(needs) > 0 {
		return needs[min(input, len(needs)-1)]
	}
	return Elements
}

func (c custom) place(s *core.Signature, input int) {
	x, first, need := s.In[input], s.In[0], c.need(input)
	last := len(x.Shape) - 1
	switch {
	case need > AsPlaced:
		s.PanicMisuse("there is no need %d", need)
	case need == WholeRows:
		x.RequireWhole(s.Op, last)
	}
	if need == AsPlaced || !follows(x, first) {
		return
	}
	s.Place(input, first.Layout.Renumber(func(dim int) int {
		if dim -= len(first.Shape) - len(x.Shape); need != WholeRows || dim != last {
			return dim
		}
		return -1
	}))
}

// follows reports whether x has first's shape, or the end of it.
func follows(x, first *core.Tensor) bool {
	lead := len(first.Shape) - len(x.Shape)
	return lead >= 0 && slices.Equal(first.Shape[lead:], x.Shape)
}

func (c custom) Emit(e *core.Emitter) {
	out := e.Out[0]
	if out.Count() == 0 {
		return
	}
	op := &device.Custom{Kernel: c.op.Name, Source: c.op.CUDA}
	copy(op.Args.Scalars[:], c.call.Scalars)
	for i, x := range e.In {
		if op.Args.In[i] = describeBlock(e, x); x.Type != dtype.F32 {
			e.Queue(core.Convert(op.Args.In[i].Values, dtype.F32, e.Ptr(x), x.Type, x.Count()))
		}
	}
	op.Args.Out = describeBlock(e, out)
	if e.Rank.Kind == string(mesh.CPU) {
		body, args := c.op.Go, &Args{Out: viewBlock(op.Args.Out), Scalars: c.call.Scalars}
		for _, in := range op.Args.In[:len(e.In)] {
			args.In = append(args.In, viewBlock(in))
		}
		op.Body = func() { body(args) }
	}
	if e.Queue(op); out.Type != dtype.F32 {
		e.Queue(core.Convert(e.Ptr(out), out.Type, op.Args.Out.Values, dtype.F32, out.Count()))
	}
}

func (c custom) Gradient(n *core.Node) core.GradientRule {
	if c.op.Gradient == nil {
		core.PanicMisuse("%s has no gradient, and is given a tensor that depends on a leaf: set its Op.Gradient, or call autograd.Detach", n.Op)
	}
	call, result := c.call, save(n, n.Out[0])
	call.Inputs = make([]*Tensor, len(n.In))
	for i, x := range n.In {
		call.Inputs[i] = save(n, x)
	}
	return func() { n.GiveAll(core.Insides(c.op.Gradient(call, result, handle(n.Grad(0))))) }
}

// describeBlock is x's shard if that is float32, and otherwise room for it to be.
func describeBlock(e *core.Emitter, x *core.Tensor) device.CustomBlock {
	b := device.CustomBlock{Values: e.Ptr(x)}
	if x.Type != dtype.F32 {
		b.Values = e.Scratch(dtype.F32, x.Count())
	}
	if b.Rows, b.Cols = asMatrix(x.Local); len(x.Shape) > 0 {
		b.FirstCol = x.Held(len(x.Shape) - 1).Start
	}
	return b
}

func asMatrix(shape []int) (rows, cols int) {
	last := max(len(shape)-1, 0)
	return core.Product(shape[:last]), core.Product(shape[last:])
}

func viewBlock(b device.CustomBlock) Block {
	return Block{cpu.Floats(b.Values, b.Rows*b.Cols), b.Rows, b.Cols, b.FirstCol}
}
