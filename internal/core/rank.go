package core

import (
	"go.uber.org/zap"

	"github.com/weft/weft/internal/device"
)

// Rank is one rank of a mesh, or of a sub-mesh of it.
type Rank struct {
	*Shared
	Axes   int     // how many its mesh has
	Within AxisSet // the whole mesh's axes that a sub-mesh has, or none for the whole
	Groups [NumAxes]*device.Group
	Spans  [NumAxes]*Span // for the groups that are on several hosts

	over [NumAxes]AxisSet // the whole mesh's axes that each group lies along
}

// Shared is what a rank has in common with its views of sub-meshes.
type Shared struct {
	ID        int               // in the whole mesh
	Kind      string            // of device
	Locations []device.Location // of every rank of the mesh
	Device    device.Device
	Tuning    device.Tuning
	Exact     bool // as in mesh.Config
	Control   *device.Control
	// Fail tells the mesh of a fault, or with nil that the rank has seen the
	// abort word. It returns the mesh's first cause.
	Fail func(error) error

	Heap      Heap
	Schedules map[device.Call]*device.Schedule
	Defaults  Method      // for sums that name none
	Logger    *zap.Logger // or nil
	// Observer, if set, is told of each primitive once its ops are queued.
	Observer func(p Primitive, inputs, results []*Tensor)
	// Routed, if set, is told how each router has spread so many tokens over its experts.
	Routed func(tokens int, sums *Tensor)

	topology *Topology
	groups   []*device.Group // by pool
	spans    []*Span
	views    [NumSets]*Rank

	frames        []*frame
	depth         int // of those in use
	last          repetition
	parameters    parameters
	allocator     allocator
	scopes        scopes
	recording     *Capture
	tape          *Tape
	faultReported bool
}

// Size is the number of ranks along an axis.
func (r *Rank) Size(a Axis) int { return len(r.Groups[a].Ranks) }

// Index is this rank's place along an axis.
func (r *Rank) Index(a Axis) int { return r.Groups[a].Me }

// Aborted reports whether the mesh has failed, so that no work is worth doing.
func (r *Rank) Aborted() bool { return r.Control.Abort.Load() != 0 }

// queue runs an op, or records it.
func (r *Rank) queue(op device.Op) {
	if r.recording != nil {
		r.recording.ops = append(r.recording.ops, op)
		return
	}
	if !r.Aborted() {
		r.Device.Run(op)
	}
	r.reportFault()
}

// reportFault tells the mesh of a fault that this rank's device may hold, so that
// its peers need not wait for its next read to learn the cause.
func (r *Rank) reportFault() {
	if !r.faultReported && r.Aborted() {
		r.faultReported = true
		if err := r.Device.Sync(); err != nil {
			_ = r.Fail(err) // that next read returns it
		}
	}
}

// Sync waits for the queued ops.
func (r *Rank) Sync() error {
	r.RequireEager("waiting for the device")
	return r.surface(r.Device.Sync())
}

// surface also fails when only a peer has: queue may have dropped ops since.
func (r *Rank) surface(err error) error {
	if err == nil && !r.Aborted() {
		return nil
	}
	return r.Fail(err)
}
