package engine

import (
	"math"
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// readLogProbs gives the draws that have targets their log-probabilities, on rank 0. The
// vocabulary is never gathered: two numbers for a row leave each shard of it. In exact
// mode the ranks first deal out whole rows, whose sums do not depend on the mesh.
func (w *Drawer) readLogProbs(logits *tensor.Tensor) error {
	if !slices.ContainsFunc(w.draws, func(d Draw) bool { return d.Scores }) {
		return nil
	}
	scope := tensor.Enter(w.rank)
	defer scope.Exit()
	targets := make([]int, logits.Shape()[0])
	for i, d := range w.draws {
		targets[i] = d.Target
	}
	x := summed(logits, core.Inside(w.rank).Exact)
	shards, layout := []core.Range{{End: x.Shape[1]}}, x.Layout
	if axis, sharded := layout.Splitting(1); sharded {
		shards = layout[axis].Ranges
		layout = layout.With(axis, core.Split(1, 2*len(shards), 2, len(shards)))
	}
	own := core.Inside(w.measure(x, targets)).View("scoring", []int{len(targets), 2 * len(shards)}, layout)
	all := ccl.Redistribute(core.Handle[tensor.Tensor](own))
	if w.rank.Index(mesh.All) != 0 {
		return nil
	}
	pairs, err := tensor.Read[float32](all)
	if err != nil {
		return err
	}
	for i, d := range w.draws {
		if d.Scores {
			*d.logProb = logProb(pairs[i*2*len(shards):], shards, d.Target)
		}
	}
	return nil
}

// measure gives each row of this rank's shard its log-sum-exp, and its target's logit if
// that is here. The result is the rank's alone.
func (w *Drawer) measure(x *core.Tensor, targets []int) *tensor.Tensor {
	rows, held := x.Held(0), x.Held(1)
	shard := tensor.Cast(core.Handle[tensor.Tensor](x.View("scoring", x.Local, core.Layout{})), dtype.F32)
	total := tensor.Unsqueeze(tensor.LogSumExp(shard, 1), 1)
	if held.Len() == 0 {
		return tensor.Concat(1, total, total)
	}
	columns := make([]int32, rows.Len())
	for i, target := range targets[rows.Start:rows.End] {
		columns[i] = int32(min(max(target, held.Start), held.End-1) - held.Start)
	}
	return tensor.Concat(1, total, tensor.Gather(shard, 1, tensor.FromSlice(w.rank, columns, tensor.Shape{rows.Len(), 1})))
}

// logProb joins what each shard measured of one row.
func logProb(pairs []float32, shards []core.Range, target int) float32 {
	top, logit, sum := math.Inf(-1), 0.0, 0.0
	for i, shard := range shards {
		if top = max(top, float64(pairs[2*i])); shard.Start <= target && target < shard.End {
			logit = float64(pairs[2*i+1])
		}
	}
	for i := range shards {
		sum += math.Exp(float64(pairs[2*i]) - top)
	}
	return float32(logit - top - math.Log(sum))
}
