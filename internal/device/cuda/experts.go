//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

// chooseExperts is one kernel for the few tokens of a decode step.
func (w *work) chooseExperts(op *device.ChooseExperts) {
	arg := kernels.Choose{
		Chosen: op.Chosen, Weights: op.Weights, Logits: op.Logits, Correction: op.Correction,
		Tokens: int32(op.Tokens), TopK: int32(op.TopK), Experts: int32(op.Experts),
		Groups: int32(op.Groups), TopGroups: int32(op.TopGroups), GroupTopK: int32(op.GroupTopK),
		Scale: op.Scale, Sigmoid: op.Sigmoid, Normalize: op.Normalize,
	}
	if v := (kernels.Variant{Name: "choose"}); max(32*op.Tokens, op.Choices()) <= kernels.ChooseThreads {
		arg.Order, arg.Offsets = op.Order, op.Offsets
		launch(w, v, driver.Shape{Blocks: 1, Threads: max(32*op.Tokens, 256)}, &arg)
	} else {
		launch(w, v, threads(32*op.Tokens), &arg)
		w.sortByGroup(&device.SortByGroup{
			Order: op.Order, Rows: w.space(sums, 4*op.Choices()), Offsets: op.Offsets, IDs: op.Chosen,
			Count: op.Choices(), Width: op.TopK, Groups: op.Experts,
		})
	}
}

// expertLinear launches blocks for as many tiles as any routing could make. Where
// most experts' rows fit in one pass of a matvec, their weights are only streamed.
func (w *work) expertLinear(op *device.ExpertLinear) {
	if op.Rows == 0 || op.W.Rows == 0 {
		return
	}
	arg := productOf(&op.Linear)
	arg.Rows = int32(min(op.Tokens, kernels.MatVecRows))
	arg.Routing = kernels.Routing{Order: op.Order, Offsets: op.Offsets, Stride: op.Stride, Experts: int32(op.Experts), Fanout: int32(op.Fanout)}
	tiles := func(height int) int { return min(op.Rows, op.Rows/height+op.Experts) }
	usual := float64(op.Rows) / op.Distinct()
	few := op.Tokens <= kernels.MatVecRows || usual <= 0.75*kernels.MatVecRows
	v, tensor := tensorVariant(&op.Linear)
	tensor = tensor && op.W.Cols > 0
	// Half of the experts have more rows than is usual, and a second tile would read the weight again.
	if height := tileHeight(int(1.3 * usual)); tensor && !few && w.hopperProduct(v, &arg, height, tiles(height)) {
		return
	}
	switch arg.X = w.floatInput(&op.Linear, op.Rows/op.Fanout); {
	case !tensor || arg.X.Data%vectorBytes != 0:
		w.floatMatVec(&op.W, &arg, tiles(kernels.MatVecRows))
	case few || !op.W.Simple():
		w.tensorMatVec(v, &arg, tiles(kernels.MatVecRows))
	default:
		v.Name, v.Experts = "matmul_experts", true
		launch(w, v, driver.Shape{Blocks: tiles(kernels.ExpertTile) * ceil(op.W.Rows, kernels.ExpertTile), Threads: kernels.ExpertThreads}, &arg)
	}
}

func (w *work) activate(op *device.Activate) {
	launch(w, kernels.Variant{Name: "activate", Type: op.Type, Lean: true}, cells(op.Rows, op.Cols), op)
}

func (w *work) sumExperts(op *device.SumExperts) {
	launch(w, kernels.Variant{Name: "sum_experts", Type: op.Type}, cells(op.Tokens, op.Cols), &kernels.SumExperts{
		Dst: op.Dst, Src: op.Src, Shared: op.Shared, Bias: op.Bias, Weights: op.Weights, Chosen: op.Chosen,
		Tokens: op.Tokens, TopK: op.TopK, Cols: op.Cols,
	})
}
