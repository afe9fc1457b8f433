//go:build linux && !static

package kernels

import "github.com/weft/weft/internal/device"

// AttendSide is the queries of an [AttendGradient], with Q and DOut, or its keys, with K and V.
type AttendSide struct {
	First, Second device.Ptr
	Gradients     [2]device.Ptr // the queries have only the first
	Heads         int32
	Before, After int32 // how far from its own position one meets the other side
}

// AttendGradient is the argument of every kernel that includes attend_gradient.cuh.
type AttendGradient struct {
	Queries, Keys                     AttendSide
	Out, LogSumExp, LogSumExpGradient device.Ptr
	Sinks, SinksGradient              device.Ptr
	Bases, Deltas                     device.Ptr // heads × tokens float32s, from attend_deltas.cu

	Positions, Lengths, Starts         device.Ptr
	Tokens, Runs                       int32
	Tiles                              int32 // of the longest run
	KeyWidth, ValueWidth, Group, Phase int32
	Scale, SoftCap, ScaleOverCap       float32
}

// A block of attend_gradient_tensor.cu owns GradientRows rows, 16 to a warp. It meets 32 at a
// time, or 16 if a key and a value are together wider than GradientNarrow. That keeps it
// within the 99 KiB of shared memory that every card allows.
const (
	GradientRows   = 64
	GradientNarrow = 384
)

// GradientSharedBytes is the shared memory of attend_gradient_tensor.cu, and 0 for other kernels.
func (v Variant) GradientSharedBytes() int {
	if v.Source != "" || v.Name != "attend_gradient_tensor" {
		return 0
	}
	width, step := v.HeadDim+v.ValueDim, 32
	if width > GradientNarrow {
		step = 16
	}
	return (GradientRows+2*step)*(2*width+16) + 2*step*8
}
