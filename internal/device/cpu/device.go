// Package cpu runs ops on a rank's share of the processor's cores.
//
// An op runs as it is given, on the rank's goroutine and its helper threads.
// Values widen to float32 a row or a tile at a time, pass through the kernels
// of package simd, and narrow again. No result depends on the number of
// threads or on which rows share a call.
package cpu

import (
	"fmt"
	"time"

	"github.com/weft/weft/internal/device"
)

// Device is one rank's cores and memory.
type Device struct {
	memory
	control *device.Control
	timeout time.Duration
	workers *workers
	sharing int // ranks on this host
	fault   error

	// The state and scratch space of each kind of op, reused from call to call.
	elementwise  elementwise
	generate     generate
	reduce       reduce
	update       update
	normGradient normGradient
	squares      squares
	cumSum       cumSum
	softmax      softmax
	topK         topK
	gather       gather
	scatterAdd   scatterAdd
	adjust       adjust
	sample       sample
	packing      packing
	matMul       matMul
	linear       linear
	experts      experts
	gradients    gradients
	embed        embed
	attention    attention
	rope         rope
	store        store
	pageCopy     pageCopy
	local        local
	exchange     exchange

	attendGradient attendGradient
}

// Run implements [device.Device].
func (d *Device) Run(op device.Op) {
	if d.fault != nil {
		return
	}
	defer d.surviveShortage()
	switch op := op.(type) {
	case *device.Zero:
		clear(view[byte](op.Dst, op.Bytes))
	case *device.Copy:
		copyBlock(op)
	case *device.Gather:
		d.runGather(op)
	case *device.ScatterAdd:
		d.runScatterAdd(op)
	case *device.SortByGroup:
		d.runSortByGroup(op)
	case *device.Elementwise:
		d.runElementwise(op)
	case *device.Generate:
		d.runGenerate(op)
	case *device.Reduce:
		d.runReduce(op)
	case *device.Squares:
		d.runSquares(op)
	case *device.Update:
		d.runUpdate(op)
	case *device.NormGradient:
		d.runNormGradient(op)
	case *device.CumSum:
		d.runCumSum(op)
	case *device.Softmax:
		d.runSoftmax(op)
	case *device.TopK:
		d.runTopK(op)
	case *device.Adjust:
		d.runAdjust(op)
	case *device.Sample:
		d.runSample(op)
	case *device.MatMul:
		d.runMatMul(op)
	case *device.GroupedMatMul:
		d.runGroupedMatMul(op)
	case *device.Pack:
		d.runPack(op)
	case *device.Linear:
		d.runLinear(op)
	case *device.ChooseExperts:
		d.runChooseExperts(op)
	case *device.ExpertLinear:
		d.runExpertLinear(op)
	case *device.Activate:
		d.runActivate(op)
	case *device.SumExperts:
		d.runSumExperts(op)
	case *device.InputGradient:
		d.runInputGradient(op)
	case *device.WeightGradient:
		d.runWeightGradient(op)
	case *device.Repack:
		d.runRepack(op)
	case *device.ActivateGradient:
		d.runActivateGradient(op)
	case *device.CrossEntropyGradient:
		d.runCrossEntropyGradient(op)
	case *device.Embed:
		d.runEmbed(op)
	case *device.Attention:
		d.runAttention(op)
	case *device.Rope:
		d.runRope(op)
	case *device.CopyPages:
		d.runCopyPages(op)
	case *device.Store:
		d.runStore(op)
	case *device.Load:
		d.runLoad(op)
	case *device.Attend:
		d.runAttend(op)
	case *device.AttendGradient:
		d.runAttendGradient(op)
	case *device.Local:
		d.runLocal(op)
	case *device.Exchange:
		d.runExchange(op)
	case *device.Custom:
		op.Body()
	default:
		d.fail(fmt.Errorf("the CPU cannot run a %T", op))
	}
}

// fail records the rank's fault and stops its peers' waits.
func (d *Device) fail(err error) {
	d.fault = err
	d.control.Abort.Store(1)
}

// Upload implements [device.Device].
func (d *Device) Upload(dst device.Ptr, src []byte) { copy(view[byte](dst, len(src)), src) }

// Download implements [device.Device].
func (d *Device) Download(dst []byte, src device.Ptr) error {
	if d.fault == nil {
		copy(dst, view[byte](src, len(dst)))
	}
	return d.fault
}

// Sync implements [device.Device].
func (d *Device) Sync() error { return d.fault }

// Compile implements [device.Device].
func (d *Device) Compile(ops []device.Op) (device.Program, error) { return device.NewList(d, ops), nil }

// Close implements [device.Device].
func (d *Device) Close() error {
	d.workers.close()
	return d.freeAll()
}
