//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

const (
	// Beyond hopperRows, it is quicker to expand a weight for cuBLASLt.
	hopperRows = 1536
	// tilesBytes is the most scratch space that arranged inputs may take.
	tilesBytes = 512 << 20
	maxHeight  = 192
)

// tileHeight is that of the least tile of matmul_hopper.cu that holds so many rows, or else of the largest.
func tileHeight(rows int) int {
	if rows <= 32 {
		return 32
	}
	return min(ceil(rows, 64)*64, maxHeight)
}

// hopperLinear multiplies by a weight's codes with no copy of its values, if it can.
func (w *work) hopperLinear(op *device.Linear) bool {
	v, tensor := tensorVariant(op)
	if !tensor || op.Rows > hopperRows {
		return false
	}
	height := tileHeight(ceil(op.Rows, ceil(op.Rows, maxHeight)))
	return w.hopperProduct(v, new(productOf(op)), height, ceil(op.Rows, height))
}

// hopperProduct runs matmul_hopper.cu on so many tiles of rows, if it can.
func (w *work) hopperProduct(v kernels.Variant, arg *kernels.MatVec, height, tiles int) bool {
	steps, stepBytes := ceil(arg.Inputs, kernels.HopperStep), v.Type.Bytes(height*kernels.HopperStep)
	if !w.hopper() || v.WeightType.IsFloat() || tiles*steps*stepBytes > tilesBytes {
		return false
	}
	v.Bands, v.Experts = height/8, arg.Routing.Experts > 0
	arg.Tiles, arg.Splits = w.space(wideInputs, tiles*steps*stepBytes), 1
	arrange := kernels.Variant{Name: "arrange", Type: v.Type, InputType: arg.X.Type, WeightType: v.WeightType, Bands: v.Bands, Experts: v.Experts}
	launch(w, arrange, driver.Shape{Blocks: tiles * steps * height / 32, Threads: kernels.ArrangeThreads}, arg)

	// Too few blocks to fill the card share out the inputs, a few steps each at the least.
	blocks, resident := tiles*ceil(arg.Outputs, kernels.HopperOutputs), w.card.Multiprocessors
	if height <= 64 {
		resident *= 2
	}
	last := kernels.Conclude{
		Dst: arg.Dst, Bias: arg.Bias, Rows: int(arg.Rows), Cols: arg.Outputs, DstStride: arg.Outputs, DstType: arg.DstType, ColTerms: 1,
		RowTerms: int32(min(resident/blocks, steps/4, 8)),
	}
	if !v.Experts && last.RowTerms > 1 {
		last.Sums = w.space(sums, dtype.F32.Bytes(int(last.RowTerms)*last.Rows*last.Cols))
		arg.Dst, arg.DstType, arg.Bias, arg.Splits = last.Sums, dtype.F32, 0, last.RowTerms
	}
	v.Name, v.Stages = "matmul_hopper", min(hopperSharedBytes/stepBytes, 6)
	launch(w, v, driver.Shape{
		Blocks: blocks * int(arg.Splits), Threads: 2 * kernels.HopperOutputs, SharedBytes: v.Stages*stepBytes + kernels.HopperBarrierBytes,
	}, arg)
	if arg.Splits > 1 {
		w.conclude(&last)
	}
	return true
}
