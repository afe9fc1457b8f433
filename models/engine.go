package models

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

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

// plan prepares the next step, and reports whether there is any.
func (e *engine) plan() bool {
	s := &e.step
	cancelled := func(j *job) bool {
		if j.ctx.Err() == nil {
			return false
		}
		e.retire(j, context.Cause(j.ctx))
		return true
	}
	e.waiting, e.running = slices.DeleteFunc(e.waiting, cancelled), slices.DeleteFunc(e.running, cancelled)
	e.admit()

	s.feeds, s.decode, s.wantLogits = s.feeds[:0], true, false
	budget := e.chunk
	for _, j := range e.running {
		f := feed{serial: j.serial, ids: j.last[:], outputs: 1}
		if left := j.prompt[min(j.fed, len(j.prompt)):]; len(left) > 0 {
			if budget == 0 {
				break // those after it joined later, so they are unread too
			}
			f.ids = left[:min(len(left), budget)]
			budget -= len(f.ids)
			if j.limit == 0 {
				f.outputs = len(f.ids)
			} else if len(f.ids) < len(left) {
				f.outputs = 0
			}
			if j.fed == 0 {
				j.started = time.Now()
			}
			s.decode = false
		}
		s.wantLogits = s.wantLogits || f.outputs > 0 && (j.limit == 0 || j.sampler != nil)
		s.feeds = append(s.feeds, f)
	}
	return len(s.feeds)+len(s.drop) > 0
}

// admit starts waiting jobs in order of arrival, while the cache has room. The
// ranks are idle, so any one's cache can be asked.
func (e *engine) admit() {
	var lengths []int
	for len(e.waiting) > 0 {
		j := e.waiting[0]
		if lengths = append(lengths, j.length()); !e.workers[0].cache.Fits(lengths...) {
			return
		}
		e.serials++
		j.serial = e.serials
		e.step.add = append(e.step.add, addition{j.serial, j.length()})
		e.waiting, e.running = slices.Delete(e.waiting, 0, 1), append(e.running, j)
	}
}

func (e *engine) retire(j *job, err error) {
	if j.serial != 0 {
		e.step.drop = append(e.step.drop, j.serial)
	}
	j.end(err)
}

// deliver hands out what a step produced.
func (e *engine) deliver() {
	s, lead := &e.step, e.workers[0]
	s.add, s.drop = s.add[:0], s.drop[:0]
	row, width := 0, lead.network.Vocabulary()
	for i, f := range s.feeds {
		j := e.running[i]
		j.fed += len(f.ids)
		switch {
		case f.outputs == 0:
		case j.limit == 0:
			j.logits = append(j.logits, lead.logits[row*width:(row+f.outputs)*width]...)
		case j.sampler != nil:
			j.emit(j.sampler.draw(lead.logits[row*width : (row+1)*width]))
		default:
			j.emit(int(lead.best[row]))
		}
		row += f.outputs
	}
	lead.logits = nil
	e.running = slices.DeleteFunc(e.running, func(j *job) bool {
		done := j.finish != "" || j.limit == 0 && j.fed == len(j.prompt)
		if done {
			e.retire(j, nil)
		}
		return done
	})
}
