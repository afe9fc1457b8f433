package layers

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// unit is the granule in which widths are split. It keeps shards aligned for
// vector loads.
const unit = 32

// Hidden is how activations lie along axis 1.
func Hidden() tensor.Placement { return tensor.Shard(mesh.Axis1, -1).Unit(unit) }

// features is one side of a weight, dealt out along an axis.
type features struct {
	axis   core.Axis
	size   int
	unit   int // 0 if the ranges were not dealt
	ranges []core.Range
}

func deal(r *core.Rank, axis core.Axis, size, unit int) features {
	return features{axis, size, unit, core.Deal(size, unit, r.Size(axis))}
}

func (f features) held(r *core.Rank) core.Range { return f.ranges[r.Index(f.axis)] }

// on is the placement of a tensor whose dimension dim is these features.
func (f features) on(dim int) core.Along {
	return core.Along{State: core.Sharded, Dim: dim, Ranges: f.ranges}
}

// columns is the layout of a matrix whose columns are these features.
func (f features) columns() core.Layout { return core.Layout{}.With(f.axis, f.on(1)) }

func handle(t *core.Tensor) *tensor.Tensor { return core.Handle[tensor.Tensor](t) }
