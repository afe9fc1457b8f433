// Package engine serves a network's requests in batches.
//
// One goroutine decides everything: with a [Scheduler] for the sequences in the cache, and
// a packer for the texts that are read whole. Each rank has a [Worker] that only carries
// out their steps, so the ranks cannot disagree.
package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/weft/weft/mesh"
)

// Engine runs a scheduler's steps on a mesh, which it owns.
type Engine struct {
	mesh      *mesh.Mesh
	workers   []*Worker
	scheduler *Scheduler // nil unless it leads
	// Among processes, the one with rank 0 leads and announces each step.
	leads, announces bool
	trace            io.Writer
	traced           sync.Once

	mu        sync.Mutex
	arrived   [][]*Job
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
		w := workers[0]
		config.Layers, w.meanwhile = w.cache, e.prepare
		e.scheduler = NewScheduler(config, e.expander(w, false))
		if draft := w.Draft; draft != nil {
			model := NewScheduler(config.draftConfig(draft.cache, draft.config.Context), e.expander(draft, true))
			e.scheduler.draftBy(model, min(w.network.Vocabulary(), draft.network.Vocabulary()), func(s *Step) ([]Drawn, bool) {
				s.Draft = true
				ok := e.run(s)
				return draft.drawn, ok
			})
		}
		go e.serve(&packer{tokens: PromptChunk(config.Accelerator)})
	} else {
		go e.follow()
	}
	return e
}

// expander has the ranks expand the cache of the model whose worker on rank 0 this is.
func (e *Engine) expander(w *Worker, draft bool) func(tokens int) int {
	return func(tokens int) int {
		if !e.run(&Step{Expand: tokens, Draft: draft}) {
			return tokens // no step will need it
		}
		return w.size
	}
}

// Done is closed once every job has ended, and no more are taken.
func (e *Engine) Done() <-chan struct{} { return e.done }

// Err is why, or nil. It is set before any job ends by it.
func (e *Engine) Err() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	select {
	case <-e.done:
		return cmp.Or(e.err, mesh.ErrClosed)
	default:
		return e.err
	}
}

// Stats counts a job as waiting from the moment that it is submitted.
func (e *Engine) Stats() (s Stats) {
	if e.leads {
		e.mu.Lock()
		defer e.mu.Unlock()
		s = e.scheduler.Stats()
		for _, jobs := range e.arrived {
			s.Waiting += len(jobs)
		}
	}
	return s
}

// Leads reports whether this process has rank 0.
func (e *Engine) Leads() bool { return e.leads }

// Submit queues jobs, which arrive together. In a process that does not lead, they end at once.
func (e *Engine) Submit(jobs ...*Job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err != nil || !e.leads {
		for _, j := range jobs {
			j.end(e.err)
		}
		return
	}
	for _, j := range jobs {
		j.unwatch = context.AfterFunc(j.ctx, e.nudge)
	}
	e.arrived = append(e.arrived, jobs)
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
func (e *Engine) serve(packer *packer) {
	defer close(e.done)
	deliver := func(*Step) { e.scheduler.Deliver(e.workers[0].drawn) }
	for {
		e.mu.Lock()
		e.takeArrivals()
		packer.queue, e.unencoded = append(packer.queue, e.unencoded...), nil
		err := e.err
		e.mu.Unlock()
		if err != nil {
			e.scheduler.Abandon(err)
			packer.abandon(err)
			return
		}
		fed := e.lead(e.scheduler.Plan(), deliver)
		if packed := e.lead(packer.plan(), packer.deliver); fed || packed {
			continue
		}
		select {
		case <-e.wake:
		case <-e.mesh.Done():
			e.stop(e.mesh.Err())
		}
	}
}

// takeArrivals needs the lock, under which Stats never finds a job in neither place.
func (e *Engine) takeArrivals() {
	if e.arrived != nil {
		for _, jobs := range e.arrived {
			e.scheduler.Add(jobs...)
		}
		e.arrived = nil
		e.scheduler.report()
	}
}

// prepare does what it can of the next step's planning while the device runs this one: it finds
// the prefixes of the jobs that have come, and admits them. It runs on rank 0, for which serve waits.
func (e *Engine) prepare() {
	e.mu.Lock()
	e.takeArrivals()
	e.mu.Unlock()
	e.scheduler.Admit()
}

// lead has every rank carry out a step, and reports whether there was one.
func (e *Engine) lead(s *Step, deliver func(*Step)) bool {
	if s != nil && e.run(s) {
		deliver(s)
	}
	return s != nil
}

// run has every rank carry out a step. If they fail, it stops the engine.
func (e *Engine) run(s *Step) (ok bool) {
	var err error
	if e.step = s; e.announces {
		_, err = e.mesh.Announce(context.Background(), s.encode())
	}
	if err == nil {
		err = e.mesh.Do(context.Background(), e.carryOut)
	}
	if err != nil {
		e.stop(err)
	}
	return err == nil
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
