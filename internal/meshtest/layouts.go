package meshtest

import (
	"slices"

	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Layouts is every way that a tensor of so many dimensions can lie. Dimension 1
// is sharded in the given unit.
func Layouts(dims, unit int) (all [][]tensor.Placement) {
	along := func(axis mesh.Axis) [][]tensor.Placement {
		ways := [][]tensor.Placement{nil, {tensor.Partial(axis)}}
		for dim := range dims {
			shard := tensor.Shard(axis, dim)
			if dim == 1 {
				shard = shard.Unit(unit)
			}
			ways = append(ways, []tensor.Placement{shard})
		}
		return ways
	}
	for i, a := range along(mesh.Axis0) {
		for j, b := range along(mesh.Axis1) {
			if i != j || i < 2 {
				all = append(all, slices.Concat(a, b))
			}
		}
	}
	return append(all, along(mesh.All)[2:]...)
}
