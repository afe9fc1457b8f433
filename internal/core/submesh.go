package core

import "github.com/weft/weft/internal/device"

// Join makes r a rank of the whole mesh, given its group in each pool. Spans has an
// entry for each too, or is nil on one host.
func (r *Rank) Join(t *Topology, groups []*device.Group, spans []*Span) {
	r.topology, r.groups, r.spans = t, groups, spans
	r.become(t.Whole())
}

func (r *Rank) become(set AxisSet) {
	r.views[set], r.Axes = r, max(set.Len(), MinAxes)
	for i, a := range set.List() {
		r.over[i] = 1 << a
	}
	r.over[All] = set
	for axis, over := range r.over {
		pool := r.topology.PoolOf(over)
		if r.Groups[axis] = r.groups[pool]; r.spans != nil {
			r.Spans[axis] = r.spans[pool]
		}
	}
}

// Sub is this rank in the sub-mesh of some of its axes. It is the same for the same axes.
func (r *Rank) Sub(axes []Axis) *Rank {
	var set AxisSet
	for i, a := range axes {
		if r.Need(a); a == All || i > 0 && a <= axes[i-1] {
			PanicMisuse("mesh.Rank.Sub: name the sub-mesh's axes in ascending order, each once and without mesh.All, not as %v", axes)
		}
		set |= r.over[a]
	}
	if r.views[set] == nil {
		(&Rank{Shared: r.Shared, Within: set}).become(set)
	}
	sub := r.views[set]
	if r.Exact && sub.Size(Axis1) > 1 {
		PanicMisuse("mesh.Rank.Sub: exact mode needs a mesh of one column, and %v has %d", set, sub.Size(Axis1))
	}
	return sub
}

// Need refuses an axis that the rank's mesh lacks, and returns any other.
func (r *Rank) Need(a Axis) Axis {
	if a != All && int(a) >= r.Axes {
		r.refuseAxis(a)
	}
	return a
}

func (r *Rank) refuseAxis(a Axis) {
	if r.over[All] != r.topology.Whole() {
		PanicMisuse("there is no axis %d in %v, which numbers its %d axes from mesh.Axis0", int(a), r.over[All], r.Axes)
	}
	PanicMisuse("there is no axis %d on mesh %v: give mesh.Shape %d sizes, which may be 1", int(a), r.topology.Shape, int(a)+1)
}

// PanicOtherRank refuses a tensor of another rank, or of another view of this one.
func (r *Rank) PanicOtherRank(op, both string, t *Tensor) {
	switch {
	case t.Rank == r:
	case t.Rank.Shared == r.Shared:
		PanicMisuse("%s: %s belong to different sub-meshes, %s and %s: call tensor.ToSub or tensor.FromSub", op, both, r.name(), t.Rank.name())
	default:
		PanicMisuse("%s: %s belong to different ranks or meshes", op, both)
	}
}

func (r *Rank) name() string {
	if r.over[All] == r.topology.Whole() {
		return "the whole mesh"
	}
	return r.over[All].String()
}

// AxesOf says which of r's axes each of a sub-mesh's is, and refuses a rank that is no
// sub-mesh of r. It leaves out any that only make up MinAxes, and so have one rank.
func (r *Rank) AxesOf(op string, sub *Rank) (axes []Axis) {
	if sub.Shared != r.Shared {
		PanicMisuse("%s: the rank and the tensor belong to different ranks or meshes", op)
	}
	if sub.over[All]&^r.over[All] != 0 {
		PanicMisuse("%s: %s is no sub-mesh of %s", op, sub.name(), r.name())
	}
	for a := range All {
		if r.over[a]&sub.over[All] != 0 {
			axes = append(axes, a)
		}
	}
	return axes
}

// Crosses reports whether two views of a rank have an axis in common.
func (r *Rank) Crosses(o *Rank) bool { return r.over[All]&o.over[All] != 0 }
