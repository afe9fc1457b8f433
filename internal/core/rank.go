// Package core is the state behind a rank and a tensor.
//
// The exported packages declare their types as an [Opaque] of these, which
// lets them share everything here by a conversion while a user sees none of
// it. Nothing in core is safe for concurrent use: a rank is one goroutine.
package core

import (
	"go.uber.org/zap"

	"errors"
	"fmt"
	"runtime/debug"

	"github.com/weft/weft/internal/device"
)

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

// Rank is one rank of a mesh.
type Rank struct {
	ID      int
	Groups  [NumAxes]*device.Group
	Spans   [NumAxes]*Span // for the groups that are on several hosts
	Kind    string         // of device
	Device  device.Device
	Tuning  device.Tuning
	Exact   bool // as in mesh.Config
	Control *device.Control
	// Fail tells the mesh of a fault, or with nil that the rank has seen the
	// abort word. It returns the mesh's first cause.
	Fail func(error) error

	Heap      Heap
	Schedules map[device.Call]*device.Schedule
	Defaults  Method // for sums that name none
	LastSum   Repeat
	Logger    *zap.Logger // or nil
	// Watcher is set on a rank that runs alone, to be priced. Its collectives
	// are only outlined.
	Watcher Watcher

	pool      pool
	scopes    scopes
	recording *Capture
	confessed bool
}

// Size is the number of ranks along an axis.
func (r *Rank) Size(a Axis) int { return len(r.Groups[a].Ranks) }

// Index is this rank's place along an axis.
func (r *Rank) Index(a Axis) int { return r.Groups[a].Me }

// Aborted reports whether the mesh has failed, so that no work is worth doing.
func (r *Rank) Aborted() bool { return r.Control.Abort.Load() != 0 }

// Run queues an op, or records it. The caller does not use it again.
func (r *Rank) Run(op device.Op) {
	if r.recording != nil {
		r.recording.ops = append(r.recording.ops, op)
		return
	}
	if !r.Aborted() {
		r.Device.Run(op)
	}
	r.confess()
}

// confess tells the mesh of a fault that this rank's device may hold, so that
// its peers need not wait for its next read to learn the cause.
func (r *Rank) confess() {
	if !r.confessed && r.Aborted() {
		r.confessed = true
		if err := r.Device.Sync(); err != nil {
			_ = r.Fail(err) // that next read returns it
		}
	}
}

// Sync waits for the queued ops.
func (r *Rank) Sync() error {
	r.RefuseInCapture("waiting for the device")
	return r.surface(r.Device.Sync())
}

// Upload writes device memory after the queued ops. A capture does not record it.
func (r *Rank) Upload(dst device.Ptr, src []byte) {
	if len(src) > 0 {
		r.Device.Upload(dst, src)
	}
}

// Download reads device memory once the queued ops have run.
func (r *Rank) Download(dst []byte, src device.Ptr) error {
	r.RefuseInCapture("reading a tensor")
	if len(dst) == 0 {
		return r.Sync()
	}
	return r.surface(r.Device.Download(dst, src))
}

// surface also fails when only a peer has: Run may have dropped ops since.
func (r *Rank) surface(err error) error {
	if err == nil && !r.Aborted() {
		return nil
	}
	return r.Fail(err)
}

// ErrMisuse is what every [Refuse] wraps.
var ErrMisuse = errors.New("misuse")

// Halt is the value that unwinds a rank's function. The mesh returns its error.
type Halt struct{ Err error }

func (h Halt) Error() string { return h.Err.Error() }

func (h Halt) Unwrap() error { return h.Err }

// Recovered is the error behind a panic in a rank's function. Call it from the
// deferred function, while the stack still shows where that was.
func Recovered(v any) error {
	switch v := v.(type) {
	case Halt:
		return v.Err
	case error:
		return fmt.Errorf("panic: %w\n%s", v, debug.Stack())
	}
	return fmt.Errorf("panic: %v\n%s", v, debug.Stack())
}

type misuse string

func (m misuse) Error() string { return string(m) }

func (misuse) Unwrap() error { return ErrMisuse }

// Refuse stops the rank because of a mistake in the calling program.
func Refuse(format string, args ...any) { panic(Halt{misuse(fmt.Sprintf(format, args...))}) }
