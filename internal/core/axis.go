package core

// Axis indexes the groups that a rank belongs to.
type Axis int

// The axes.
const (
	Axis0 Axis = iota
	Axis1
	All
	NumAxes
)

// String is the axis as a user writes it.
func (a Axis) String() string { return [...]string{"mesh.Axis0", "mesh.Axis1", "mesh.All"}[a] }

// AxisOf converts a mesh.Axis, where all ranks are −1 so that axes can be added.
func AxisOf[A ~int](a A) Axis {
	if a < -1 || a > 1 {
		Refuse("there is no axis %d: a mesh has mesh.Axis0, mesh.Axis1 and mesh.All", int(a))
	}
	if a < 0 {
		return All
	}
	return Axis(a)
}

// PublicAxis is the inverse of [AxisOf].
func PublicAxis[A ~int](a Axis) A {
	if a == All {
		return -1
	}
	return A(a)
}
