package mesh

import (
	"github.com/weft/weft/internal/trace"

	"errors"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/meta"
)

// runner is the goroutine of one rank.
type runner struct {
	mesh     *Mesh
	rank     core.Rank
	calls    chan func(*Rank) error
	recorder *trace.Recorder // its device, if it is traced
	err      error           // from closing its device
}

func (r *runner) serve() {
	defer func() {
		// After runtime.Goexit too, the device lives until the mesh closes.
		for range r.calls {
			r.mesh.returned <- struct{}{}
		}
		r.err = r.rank.Device.Close()
		// A tensor that outlives the mesh now finds no memory, and a fault.
		r.rank.Device, r.rank.Control = new(meta.Device), new(device.Control)
		r.rank.Control.Abort.Store(1)
	}()
	for f := range r.calls {
		r.call(f)
	}
}

func (r *runner) call(f func(*Rank) error) {
	rank, faults := &r.rank, r.mesh.faults
	err := errors.New("its goroutine exited")
	defer func() {
		if v := recover(); v != nil {
			err = core.Recovered(v)
		}
		if err != nil {
			_ = faults.report(rank.ID, err)
		}
		// Only with an empty queue has the rank sent all that it ever will.
		if err := rank.Device.Sync(); err != nil {
			_ = faults.report(rank.ID, err)
		}
		rank.Control.Left.Or(1 << rank.ID)
		r.mesh.returned <- struct{}{}
	}()
	if r.recorder != nil {
		defer r.recorder.Step()()
	}
	err = f(core.Handle[Rank](rank))
}
