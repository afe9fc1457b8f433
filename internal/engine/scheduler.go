package engine

import (
	"context"
	"slices"
	"time"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/layers"
)

// PromptChunk is the prompt tokens in one step: enough rows to keep the device
// busy, and few enough that other requests are not kept waiting.
func PromptChunk(accelerator bool) int {
	if accelerator {
		return 2048
	}
	return 512
}

// Config is what a [Scheduler] knows of a model.
type Config struct {
	Cache       layers.CacheConfig // with no field left to its default
	Layers      Layers
	Accelerator bool
	// NotFinite is the likely cause of logits that are not finite, and its remedy.
	NotFinite string
}

// Layers is what a [layers.Cache] has learnt from the steps so far, so its answers may
// change after the first.
type Layers interface {
	Room(length int) int
	Prompt(prompt, length int) int
}

// A Scheduler turns jobs into steps: who joins, who leaves and what each gains. It
// touches no rank, so the planner runs it too.
//
// Jobs run in order of arrival. One takes pages of the cache as it grows, and when
// there are none the newest job gives up its own and waits to be read again. The
// oldest never has to, as the cache holds a whole context, so every job ends.
type Scheduler struct {
	config           Config
	waiting, running []*Job // each oldest first, and those running are the older
	freePages        int
	serials          int
	step             Step
}

// NewScheduler has no jobs.
func NewScheduler(c Config) *Scheduler {
	return &Scheduler{config: c, freePages: device.PagesFor(c.Cache.Tokens)}
}

// Add queues jobs, none longer than the context.
func (s *Scheduler) Add(jobs ...*Job) { s.waiting = append(s.waiting, jobs...) }

// Abandon ends every job.
func (s *Scheduler) Abandon(err error) {
	for _, j := range slices.Concat(s.running, s.waiting) {
		j.end(err)
	}
	s.running, s.waiting = nil, nil
}

// Plan returns the next step, or nil if there is nothing to do. [Scheduler.Deliver]
// must follow it.
func (s *Scheduler) Plan() *Step {
	cancelled := func(j *Job) bool {
		if j.ctx.Err() == nil {
			return false
		}
		s.release(j)
		j.end(context.Cause(j.ctx))
		return true
	}
	s.waiting, s.running = slices.DeleteFunc(s.waiting, cancelled), slices.DeleteFunc(s.running, cancelled)
	s.grow()
	s.admit()
	s.feed()
	if len(s.step.Feeds)+len(s.step.Drop) == 0 {
		return nil
	}
	return &s.step
}

// pagesFor is what a sequence of some length takes of the cache.
func (s *Scheduler) pagesFor(length int) int { return device.PagesFor(s.config.Layers.Room(length)) }

// grow finds a page for each job whose next token needs one.
func (s *Scheduler) grow() {
	for _, j := range s.running {
		excess := max(j.pages-s.pagesFor(len(j.ids)), 0)
		j.pages, s.freePages = j.pages-excess, s.freePages+excess
	}
	for i := 0; i < len(s.running); {
		switch j := s.running[i]; {
		case j.pages >= s.pagesFor(len(j.ids)):
			i++
		case s.freePages > 0:
			j.pages++
			s.freePages--
		default:
			newest := s.running[len(s.running)-1]
			s.release(newest)
			s.running, s.waiting = s.running[:len(s.running)-1], slices.Insert(s.waiting, 0, newest)
		}
	}
}

// admit starts waiting jobs while the tokens that they have fit. It leaves a page for
// each job that may yet need one, or the newest would be read only to be pre-empted.
func (s *Scheduler) admit() {
	spare := s.freePages
	for _, j := range s.running {
		spare -= min(s.pagesFor(j.longest())-j.pages, 1)
	}
	admitted := 0
	for _, j := range s.waiting {
		pages := s.pagesFor(len(j.ids))
		if spare -= min(s.pagesFor(j.longest()), pages+1); spare < 0 || len(s.running) == s.config.Cache.Sequences {
			break
		}
		s.serials++
		j.serial, j.pages, s.freePages = s.serials, pages, s.freePages-pages
		s.running = append(s.running, j)
		admitted++
	}
	s.waiting = slices.Delete(s.waiting, 0, admitted)
}

// forget drops a job's sequence, if it has one, so that it is read again.
func (s *Scheduler) forget(j *Job) {
	if j.fed > 0 {
		s.step.Drop, j.fed = append(s.step.Drop, j.serial), 0
	}
}

// release takes back a job's place and its pages.
func (s *Scheduler) release(j *Job) {
	s.forget(j)
	s.freePages += j.pages
	j.serial, j.pages = 0, 0
}

// feed gives each running job its next token, and shares a chunk among those that
// are still being read.
func (s *Scheduler) feed() {
	step, budget := &s.step, PromptChunk(s.config.Accelerator)
	step.Feeds, step.Draws, step.Decode = step.Feeds[:0], step.Draws[:0], true
	for _, j := range s.running {
		if prompt := s.config.Layers.Prompt(len(j.Prompt), len(j.ids)); prompt != j.prompt {
			s.forget(j)
			j.prompt = prompt
		}
		left := j.ids[j.fed:]
		f := Feed{Serial: j.serial, Past: j.fed, Prompt: j.prompt, IDs: left, Outputs: 1}
		if j.fed < len(j.Prompt) || len(left) > 1 {
			f.IDs = left[:min(len(left), budget)]
			if j.Limit == 0 {
				step.Draws, f.Outputs = j.score(step.Draws, f.Past, len(f.IDs), s.config.Accelerator)
				f.IDs = f.IDs[:f.Outputs]
			} else if len(f.IDs) < len(left) {
				f.Outputs = 0
			}
			budget -= len(f.IDs)
			step.Decode = false
		}
		if len(f.IDs) == 0 {
			continue
		}
		if j.Limit > 0 && f.Outputs > 0 {
			step.Draws = j.draws(step.Draws, nil, 1)
		}
		if j.started.IsZero() {
			j.started = time.Now()
		}
		step.Feeds = append(step.Feeds, f)
	}
}

// Deliver hands out what the step drew: a token for each of its outputs.
func (s *Scheduler) Deliver(drawn []Drawn) {
	feeds := s.step.Feeds
	s.step.Drop = s.step.Drop[:0]
	s.running = slices.DeleteFunc(s.running, func(j *Job) bool {
		if len(feeds) == 0 || feeds[0].Serial != j.serial {
			return false
		}
		own := drawn[:feeds[0].Outputs]
		j.fed += len(feeds[0].IDs)
		feeds, drawn = feeds[1:], drawn[len(own):]
		var err error
		switch {
		case j.fed < len(j.ids):
			return false
		case j.Limit == 0:
		default:
			if err = j.accept(own[0], s.config.NotFinite); err == nil && j.Finish == "" {
				return false
			}
		}
		s.release(j)
		j.end(err)
		return true
	})
	clear(s.step.Draws) // which would keep their jobs' logits alive
}
