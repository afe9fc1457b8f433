package models

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
)

// engine turns requests into steps. One goroutine decides everything: who
// joins, who leaves and what each gains. The ranks only carry steps out, so
// they cannot disagree.
type engine struct {
	mesh    *mesh.Mesh
	workers []*worker
	chunk   int // prompt tokens in one step
	// Among processes, the one with rank 0 leads and announces each step.
	leads, announces bool
	trace            io.Writer
	traced           sync.Once

	mu      sync.Mutex
	arrived []*job
	err     error // once set, no more are taken
	wake    chan struct{}
	done    chan struct{}

	waiting, running []*job
	serials          int
	step             step
}

func startEngine(ranks *mesh.Mesh, workers []*worker, opt Options) *engine {
	e := &engine{
		mesh: ranks, workers: workers, chunk: core.PromptChunk(opt.Mesh.Device == mesh.CUDA), trace: opt.Trace,
		wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	local := ranks.LocalRanks()
	e.leads, e.announces = local[0] == 0, len(local) < ranks.Size()
	if e.leads {
		go e.serve()
	} else {
		go e.follow()
	}
	return e
}

func (e *engine) submit(j *job) {
	j.unwatch = context.AfterFunc(j.ctx, e.nudge)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err != nil || !e.leads {
		j.end(e.err)
		return
	}
	e.arrived = append(e.arrived, j)
	e.nudge()
}

func (e *engine) nudge() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *engine) stop(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil {
		e.err = err
	}
	e.nudge()
}

func (e *engine) close() error {
	if !e.leads {
		<-e.done
		return errors.Join(e.err, e.mesh.Close())
	}
	e.stop(mesh.ErrClosed)
	var err error
	if e.trace != nil {
		e.traced.Do(func() { err = e.writeTrace() })
	}
	err = errors.Join(err, e.mesh.Close())
	<-e.done
	return err
}

// writeTrace lets the last step end. The empty message, which no step encodes to,
// has the other processes join in.
func (e *engine) writeTrace() error {
	<-e.done
	if _, err := e.mesh.Announce(context.Background(), nil); err != nil {
		return err
	}
	return e.mesh.WriteTrace(context.Background(), e.trace)
}

func (e *engine) serve() {
	defer close(e.done)
	for {
		e.mu.Lock()
		e.waiting, e.arrived = append(e.waiting, e.arrived...), nil
		err := e.err
		e.mu.Unlock()
		if err != nil {
			for _, j := range slices.Concat(e.running, e.waiting) {
				j.end(err)
			}
			return
		}
		if !e.plan() {
			<-e.wake
		} else if err := e.lead(); err != nil {
			e.stop(err)
		} else {
			e.deliver()
		}
	}
}

// lead has every rank carry out the step.
func (e *engine) lead() error {
	if e.announces {
		if _, err := e.mesh.Announce(context.Background(), e.step.encode()); err != nil {
			return err
		}
	}
	return e.mesh.Do(context.Background(), e.carryOut)
}

// follow carries out the leader's steps until it closes the mesh.
func (e *engine) follow() {
	defer close(e.done)
	for {
		message, err := e.mesh.Announce(context.Background(), nil)
		if err == nil && len(message) == 0 {
			err = e.mesh.WriteTrace(context.Background(), io.Discard)
		} else if err == nil {
			e.step = decodeStep(message)
			err = e.mesh.Do(context.Background(), e.carryOut)
		}
		if err != nil {
			if !errors.Is(err, mesh.ErrClosed) {
				e.stop(err)
			}
			return
		}
	}
}

func (e *engine) carryOut(r *mesh.Rank) error { return e.workers[r.Index(mesh.All)].run(&e.step) }
