package models

import (
	"context"
	"slices"
	"time"
)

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
