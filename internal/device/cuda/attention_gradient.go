//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

func (w *work) attendGradient(op *device.AttendGradient) {
	b, widest := &op.Batch, max(op.KeyWidth, op.ValueWidth)
	behind, ahead := op.Reach()
	arg := kernels.AttendGradient{
		Queries:   kernels.AttendSide{First: op.Q, Second: op.DOut, Gradients: [2]device.Ptr{op.DQ}, Heads: int32(op.Heads), Before: int32(behind), After: int32(ahead)},
		Keys:      kernels.AttendSide{First: op.K, Second: op.V, Gradients: [2]device.Ptr{op.DK, op.DV}, Heads: int32(op.KVHeads), Before: int32(ahead), After: int32(behind)},
		Out:       op.Out,
		LogSumExp: op.LogSumExp, LogSumExpGradient: op.DLogSumExp, Sinks: op.Sinks, SinksGradient: op.DSinks,
		Bases: op.Scratch, Deltas: op.Scratch.Add(dtype.F32.Bytes(op.Heads * b.Tokens)),
		Positions: b.Positions, Lengths: b.Lengths, Starts: b.Starts, Tokens: int32(b.Tokens), Runs: int32(b.Runs),
		KeyWidth: int32(op.KeyWidth), ValueWidth: int32(op.ValueWidth), Group: int32(op.Group), Phase: int32(op.Phase),
		Scale: op.Scale, SoftCap: op.SoftCap, ScaleOverCap: op.Scale / op.SoftCap,
	}
	launch(w, kernels.Variant{Name: "attend_deltas", Type: op.Type}, threads(32*b.Tokens*op.Heads), &arg)

	heads, aligned := op.Heads+op.KVHeads, (op.Q|op.K|op.V|op.DOut|op.DQ|op.DK|op.DV)%vectorBytes == 0
	if op.Type == dtype.F32 || (op.KeyWidth|op.ValueWidth)%32 != 0 || widest > device.MaxHeadDim || !aligned {
		launch(w, kernels.Variant{Name: "attend_gradient", Type: op.Type, Wide: widest > device.MaxHeadDim}, threads(32*b.Tokens*heads), &arg)
		return
	}
	v := kernels.Variant{Name: "attend_gradient_tensor", Type: op.Type, HeadDim: op.KeyWidth, ValueDim: op.ValueWidth}
	arg.Tiles = int32(ceil(b.MaxRun, kernels.GradientRows))
	launch(w, v, driver.Shape{
		Blocks: int(arg.Tiles) * b.Runs * heads * ceil(widest, kernels.WarpColumns), Threads: 2 * kernels.GradientRows, SharedBytes: v.GradientSharedBytes(),
	}, &arg)
}
