package engine

import (
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// onFirstRank gathers logits as float32s on the first rank of an axis.
func (d *Drawer) onFirstRank(logits *tensor.Tensor, axis mesh.Axis) *core.Tensor {
	rows := make([]tensor.Range, d.rank.Size(axis))
	rows[0].End = logits.Shape()[0]
	return core.Inside(tensor.Cast(ccl.Redistribute(logits, tensor.Shard(axis, 0).Ranges(rows...)), dtype.F32))
}

// readLogits has rank 0 read them straight into the draws that want them.
func (d *Drawer) readLogits() error {
	if !slices.ContainsFunc(d.draws, func(draw Draw) bool { return draw.WantsLogits }) {
		return nil
	}
	scope := tensor.Enter(d.rank)
	defer scope.Exit()
	all := d.onFirstRank(d.logits, mesh.Axis0)
	for i, draw := range d.draws {
		if draw.WantsLogits && d.leads() {
			if err := all.Download(core.Bytes(draw.Logits), dtype.F32.Bytes(i*len(draw.Logits))); err != nil {
				return err
			}
		}
	}
	return nil
}

// redrawHooked replaces what was drawn from the rows that have a hook. Only those go to rank 0,
// which calls the hooks and draws alone.
func (d *Drawer) redrawHooked(adjusted, drawn *tensor.Tensor) *tensor.Tensor {
	var rows []int32
	var samplings []device.Sampling
	sources := make([]int32, d.rows) // of each row's token, in the old ones followed by the new
	for row := range sources {
		if sources[row] = int32(row); row < len(d.draws) && d.draws[row].hooked {
			sources[row] = int32(d.rows + len(rows))
			rows, samplings = append(rows, int32(row)), append(samplings, d.draws[row].Sampling)
		}
	}
	x := d.onFirstRank(pickRows(adjusted, tensor.FromSlice(d.rank, rows, tensor.Shape{len(rows)})), mesh.All)
	if d.leads() {
		d.hookErrors = make([]error, d.rows)
		d.hookRow = slices.Grow(d.hookRow[:0], x.Shape[1])[:x.Shape[1]]
		bytes := core.Bytes(d.hookRow)
		for i, row := range rows {
			if d.hookErrors[row] = x.Download(bytes, i*len(bytes)); d.hookErrors[row] == nil {
				d.hookErrors[row] = d.draws[row].hook(d.hookRow)
				cpu.Forbid(d.hookRow, 0, d.draws[row].edits.allowed) // whatever the hook says
				x.Upload(i*len(bytes), bytes)
			}
		}
	}
	sampler := NewSampler(d.rank, len(rows), true)
	sampler.Set(samplings)
	return tensor.Gather(tensor.Concat(0, drawn, sampler.drawSummed(x)), 0, tensor.FromSlice(d.rank, sources, tensor.Shape{d.rows}))
}
