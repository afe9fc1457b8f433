// Package engine serves a network's requests in batches.
//
// One goroutine decides everything: with a [Scheduler] for the sequences in the cache, and
// a packer for the texts that are read whole. Each rank has a [Worker] that only carries
// out their steps, so the ranks cannot disagree.
package engine

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/weft/weft/mesh"
)

// Engine runs a scheduler's steps on a mesh, which it owns.
type Engine struct {
	mesh    *mesh.Mesh
	workers []*Worker
	// Among processes, the one with rank 0 leads and announces each step.
	leads, announces bool
	trace            io.Writer
	traced           sync.Once

	mu        sync.Mutex
	arrived   []*Job
	unencoded []*encodeJob
	err       error // once set, no more are taken
	wake      chan struct{}
	done      chan struct{}

	step *Step // being carried out
}

// Start takes a worker for each rank of this process, by its number in the mesh.
// Trace, if set, is given the mesh's trace by Close.
func Start(ranks *mesh.Mesh, workers []*Worker, config Config, trace io.Writer) *Engine {
	e := &Engine{mesh: ranks, workers: workers, trace: trace, wake: make(chan struct{}, 1), done: make(chan struct{})}
	local := ranks.LocalRanks()
	e.leads, e.announces = local[0] == 0, len(local) < ranks.Size()
	if e.leads {
		config.Layers = workers[0].cache
		go e.serve(NewScheduler(config), &packer{tokens: PromptChunk(config.Accelerator)})
	} else {
		go e.follow()
	}
	return e
}

// Leads reports whether this process has rank 0.
func (e *Engine) Leads() bool { return e.leads }

// Submit queues jobs, which arrive together. In a process that does not lead, they end at once.
func (e *Engine) Submit(jobs ...*Job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, j := range jobs {
		if j.unwatch = context.AfterFunc(j.ctx, e.nudge); e.err != nil || !e.leads {
			j.end(e.err)
		} else {
			e.arrived = append(e.arrived, j)
		}
	}
	e.nudge()
}

func (e *Engine) nudge() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *Engine) stop(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil {
		e.err = err
	}
	e.nudge()
}

// Close ends the jobs in flight and closes the mesh. One that does not lead first waits for the leader.
func (e *Engine) Close() error {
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
func (e *Engine) writeTrace() error {
	<-e.done
	if _, err := e.mesh.Announce(context.Background(), nil); err != nil {
		return err
	}
	return e.mesh.WriteTrace(context.Background(), e.trace)
}

// serve has the scheduler and the packer take turns.
func (e *Engine) serve(scheduler *Scheduler, packer *packer) {
	defer close(e.done)
	for {
		e.mu.Lock()
		scheduler.Add(e.arrived...)
		packer.queue = append(packer.queue, e.unencoded...)
		e.arrived, e.unencoded = nil, nil
		err := e.err
		e.mu.Unlock()
		if err != nil {
			scheduler.Abandon(err)
			packer.abandon(err)
			return
		}
		fed := e.lead(scheduler.Plan(), func(*Step) { scheduler.Deliver(e.workers[0].drawn) })
		if packed := e.lead(packer.plan(), packer.deliver); !fed && !packed {
			<-e.wake
		}
	}
}

// lead has every rank carry out a step, and reports whether there was one.
func (e *Engine) lead(s *Step, deliver func(*Step)) bool {
	if e.step = s; s == nil {
		return false
	}
	var err error
	if e.announces {
		_, err = e.mesh.Announce(context.Background(), s.encode())
	}
	if err == nil {
		err = e.mesh.Do(context.Background(), e.carryOut)
	}
	if err != nil {
		e.stop(err)
	} else {
		deliver(s)
	}
	return true
}

// follow carries out the leader's steps until it closes the mesh.
func (e *Engine) follow() {
	defer close(e.done)
	for {
		message, err := e.mesh.Announce(context.Background(), nil)
		if err == nil && len(message) == 0 {
			err = e.mesh.WriteTrace(context.Background(), io.Discard)
		} else if err == nil {
			e.step = new(decodeStep(message))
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

func (e *Engine) carryOut(r *mesh.Rank) error { return e.workers[r.Index(mesh.All)].Run(e.step) }
