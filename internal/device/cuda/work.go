//go:build linux && !static

package cuda

import (
	"fmt"
	"unsafe"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/cublaslt"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
	"github.com/weft/weft/internal/device/cuda/toolkit"
)

// work is ops that have been lowered to tasks. Lowering does all that may
// compile, allocate or wait, so that queueing can be captured, or done with the
// gate shut.
type work struct {
	*gpu
	tasks     []task
	arguments []byte
	waits     []rendezvous
	moves     moves // reused from one local move to the next
	err       error // the first, after which the tasks are of no use

	// A program's work outlives the call, and owns its constants.
	lasting bool
	owned   []device.Ptr
	placed  map[*device.Schedule]*schedule
}

// A task is a kernel, a product, or else the clearing of memory.
type task struct {
	function  driver.Function
	shape     driver.Shape
	argument  []byte
	unchained bool // it reads before it waits for the kernel before it, if it ever does
	packs     bool // a weight, which the kernel after it would read too early

	plan     *plan
	operands cublaslt.Operands

	zero device.Zero
}

func (w *work) reset() {
	w.tasks, w.arguments, w.waits, w.err = w.tasks[:0], w.arguments[:0], w.waits[:0], nil
	if len(w.plans) > maxPlans {
		w.dropPlans() // only now, when no task points to one
	}
}

func (w *work) lower(op device.Op) {
	switch op := op.(type) {
	case *device.Zero:
		w.zero(op.Dst, op.Bytes)
	case *device.Copy:
		w.copy(op)
	case *device.Gather:
		w.gather(op)
	case *device.ScatterAdd:
		w.scatterAdd(op)
	case *device.SortByGroup:
		w.sortByGroup(op)
	case *device.Elementwise:
		w.elementwise(op)
	case *device.Generate:
		w.generate(op)
	case *device.Reduce:
		w.reduce(op)
	case *device.Squares:
		launch(w, kernels.Variant{Name: "squares", Type: dtype.F32}, driver.Shape{Blocks: op.Runs(), Threads: 256}, op)
	case *device.Update:
		launch(w, kernels.Variant{Name: "update", Type: op.Type}, cells(1, op.Count), op)
	case *device.NormGradient:
		launch(w, kernels.Variant{Name: "norm_gradient", Type: op.Type}, driver.Shape{Blocks: op.Rows, Threads: min(teamFor(op.Cols, 8), 256)}, op)
	case *device.CumSum:
		w.cumSum(op)
	case *device.Softmax:
		w.softmax(op)
	case *device.TopK:
		w.topK(op)
	case *device.Adjust:
		launch(w, kernels.Variant{Name: "adjust"}, driver.Shape{Blocks: op.Rows, Threads: kernels.AdjustThreads}, op)
	case *device.Sample:
		w.sample(op)
	case *device.MatMul:
		w.matMul(op)
	case *device.GroupedMatMul:
		w.groupedMatMul(op)
	case *device.Pack:
		w.pack(op)
	case *device.Linear:
		w.linear(op)
	case *device.ChooseExperts:
		w.chooseExperts(op)
	case *device.ExpertLinear:
		w.expertLinear(op)
	case *device.Activate:
		w.activate(op)
	case *device.SumExperts:
		w.sumExperts(op)
	case *device.InputGradient:
		w.inputGradient(op)
	case *device.WeightGradient:
		w.weightGradient(op)
	case *device.Repack:
		w.repack(op)
	case *device.ActivateGradient:
		w.activateGradient(op)
	case *device.CrossEntropyGradient:
		w.crossEntropyGradient(op)
	case *device.Embed:
		w.embed(op)
	case *device.Attention:
		w.attention(op)
	case *device.Rope:
		w.rope(op)
	case *device.CopyPages:
		w.copyPages(op)
	case *device.Store:
		w.store(op)
	case *device.Load:
		w.load(op)
	case *device.Attend:
		w.attend(op)
	case *device.AttendGradient:
		w.attendGradient(op)
	case *device.Local:
		w.local(op)
	case *device.Exchange:
		w.exchange(op)
	case *device.Custom:
		w.custom(op)
	default:
		w.err = fmt.Errorf("a GPU cannot run a %T", op)
	}
}

func (w *work) zero(dst device.Ptr, bytes int) {
	if bytes > 0 {
		w.tasks = append(w.tasks, task{zero: device.Zero{Dst: dst, Bytes: bytes}})
	}
}

func (w *work) custom(op *device.Custom) {
	shape := driver.Shape{Blocks: ceil(op.Args.Out.Rows*op.Args.Out.Cols, device.CustomThreads), Threads: device.CustomThreads}
	if launch(w, kernels.Variant{Name: op.Kernel, Source: op.Source}, shape, &op.Args); w.err == nil && shape.Blocks > 0 {
		w.tasks[len(w.tasks)-1].unchained = true
	}
}

// launch adds a kernel, unless it has no blocks. It copies the argument.
func launch[A any](w *work, v kernels.Variant, shape driver.Shape, argument *A) {
	if w.err != nil || shape.Blocks == 0 {
		return
	}
	f, ok := w.functions[v]
	if !ok {
		if f, w.err = w.system.function(w.card, v); w.err != nil {
			return
		}
		w.functions[v] = f
	}
	start := len(w.arguments)
	w.arguments = append(w.arguments, bytesOf(unsafe.Slice(argument, 1))...)
	w.tasks = append(w.tasks, task{function: f, shape: shape, argument: w.arguments[start:]})
}

func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

// queue puts the tasks on the stream. While it is being captured, the caller holds
// the gate.
func (w *work) queue(captured bool) (err error) {
	// A graph has had an edge for a programmatic dependent launch since CUDA 12.3.
	overlaps := w.card.Major >= 9 && (!captured || w.system.version >= toolkit.NewRelease(12, 3))
	for i := 0; i < len(w.tasks) && err == nil; i++ {
		t := &w.tasks[i]
		switch {
		case t.function != 0:
			err = w.stream.Launch(t.function, t.shape, t.argument, w.chained && !t.unchained && overlaps)
		case t.plan == nil:
			err = w.stream.Zero(t.zero.Dst, t.zero.Bytes)
		case t.plan.loaded || captured:
			err = t.plan.Multiply(w.stream.Handle, t.operands)
		default:
			err = w.system.gated(func() error { return t.plan.Multiply(w.stream.Handle, t.operands) })
			t.plan.loaded = true
		}
		w.chained = t.function != 0 && !t.packs
	}
	return err
}
