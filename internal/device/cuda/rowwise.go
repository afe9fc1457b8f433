//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

func (w *work) embed(op *device.Embed) {
	t := &op.Table
	arg := &kernels.Embed{
		Dst: op.Dst, Tokens: op.IDs, Table: layoutOf(*t), Count: op.Count, Rows: t.Rows, Cols: t.Cols,
		First: op.First, Vocabulary: op.Vocabulary, DstType: op.Type, Alarm: w.alarm,
	}
	if t.Simple() {
		launch(w, kernels.Variant{Name: "embed"}, cells(op.Count, max(t.Cols, 1)), arg)
		return
	}
	stored, _ := storedOf(*t)
	w.dequantize(&kernels.Dequantize{Src: stored, Embed: *arg, DstStride: t.Cols})
}

// splitRows deals each row among blocks, of which the last to finish joins the results.
func (w *work) splitRows(rows, cols int) (shape driver.Shape, splits int32, space kernels.Split) {
	team := min(teamFor(cols, 8), 256)
	n := max(min(cols/(8*team), team, kernels.SplitBlocks/max(rows, 1)), 1)
	if n > 1 {
		space = w.split()
	}
	return driver.Shape{Blocks: rows * n, Threads: team}, int32(n), space
}

func (w *work) sample(op *device.Sample) {
	shape, splits, space := w.splitRows(op.Rows, op.Cols)
	arg := kernels.Sample{
		Dst: op.Dst, Src: op.Src, Settings: op.Settings, Cols: op.Cols, First: op.First,
		Splits: splits, Type: op.Type, Truncated: op.Truncate, Split: space,
	}
	if op.Truncate {
		launch(w, kernels.Variant{Name: "nucleus"}, driver.Shape{Blocks: op.Rows, Threads: kernels.NucleusThreads}, &arg)
	}
	launch(w, kernels.Variant{Name: "sample"}, shape, &arg)
}
