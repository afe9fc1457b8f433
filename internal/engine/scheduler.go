package engine

import (
	"context"
	"slices"
	"time"

	"github.com/weft/weft/internal/paging"
	"github.com/weft/weft/layers"
)

// Config is what a [Scheduler] knows of a model.
type Config struct {
	Cache       layers.CacheConfig // with no field left to its default
	Layers      Layers
	Accelerator bool
	// NotFinite is the likely cause of logits that are not finite, and its remedy.
	NotFinite string

	// NoPrefixCache shares pages only among jobs that were added together.
	NoPrefixCache bool
	// PromptChunk, if set, is the prompt tokens in any step.
	PromptChunk int
	// Drafts is the most that a job has in a step, and PromptLookup finds them in its own ids.
	Drafts       int
	PromptLookup bool
}

// Layers is what a [layers.Cache] has learnt from a pass of the network.
type Layers interface {
	Windows() []int
	Prompt(prompt, length int) int
	Rotation(prompt int) int
}

// A Scheduler turns jobs into steps: who joins, who leaves and what each gains. It
// touches no rank, so the planner runs it too.
//
// Jobs run in order of arrival. One takes pages of the cache as it grows. When there are
// none, the cache expands; then prefixes that no job uses are evicted; and then the newest job
// gives up its own and waits. The oldest never has to, as the cache holds a whole context, so
// every job ends.
type Scheduler struct {
	config           Config
	waiting, running []*Job // each in the order in which they came there
	ended            []*Job // whose readers have yet to be told
	families         int

	pages    pages
	prefixes prefixes
	drafter  *drafter // or nil

	step Step
	fed  []*Job // by its feeds
	tally
}

// NewScheduler has no jobs. Expand, which may be nil, asks the ranks for a cache of so many
// tokens, and returns how many it then has.
func NewScheduler(c Config, expand func(tokens int) int) *Scheduler {
	s := &Scheduler{config: c, pages: pages{Ledger: paging.NewLedger(paging.Config(c.Cache)), limit: c.Cache.Tokens, expand: expand}}
	for _, window := range c.Layers.Windows() {
		s.pages.Pool(window, nil)
	}
	s.prefixes.pages = &s.pages
	s.report()
	return s
}

// Add queues jobs, none longer than the context, as one family.
func (s *Scheduler) Add(jobs ...*Job) {
	s.families++
	f := &family{len(jobs)}
	for _, j := range jobs {
		if j.family = f; s.config.NoPrefixCache {
			j.realm = s.families
		}
	}
	s.waiting = append(s.waiting, jobs...)
}

// Abandon ends every job.
func (s *Scheduler) Abandon(err error) {
	for _, j := range slices.Concat(s.running, s.waiting) {
		s.finish(j, err)
	}
	s.running, s.waiting = nil, nil
	s.report()
}

// Plan returns the next step, or nil if there is nothing to do. [Scheduler.Deliver]
// must follow it.
func (s *Scheduler) Plan() *Step {
	defer s.report()
	cancelled := func(j *Job) bool {
		if j.ctx.Err() == nil {
			return false
		}
		s.keep(j)
		s.finish(j, context.Cause(j.ctx))
		return true
	}
	s.waiting, s.running = slices.DeleteFunc(s.waiting, cancelled), slices.DeleteFunc(s.running, cancelled)
	for _, j := range s.running {
		if j.prompt != s.promptOf(j, len(j.ids)) {
			s.release(j)
			s.place(j, s.match(j))
		}
	}
	s.Admit()
	s.share()
	s.speculate()
	s.grow()
	s.feed()
	s.step.Edits, s.pages.edits = s.pages.edits, s.step.Edits[:0]
	if len(s.step.Feeds)+len(s.step.Edits) == 0 {
		return nil
	}
	return &s.step
}

// promptOf is the prompt's length that a job is rotated by, once it has some length.
func (s *Scheduler) promptOf(j *Job, length int) int { return s.config.Layers.Prompt(j.given, length) }

// feed lists the step's tokens. Those of decoding come first, as a device may have a kernel for them.
func (s *Scheduler) feed() {
	step := &s.step
	step.Feeds, step.Draws, step.Decode = step.Feeds[:0], step.Draws[:0], true
	for _, j := range s.running {
		if j.decodes() {
			s.feedOne(j)
			step.Decode = step.Decode && len(j.drafts) == 0
		}
	}
	for _, j := range s.running {
		if j.chunk > 0 {
			s.feedOne(j)
			step.Decode = false
		}
	}
}

func (s *Scheduler) feedOne(j *Job) {
	step, past, count := &s.step, j.sequence.Length, j.chunk
	f := Feed{Serial: j.sequence.serial, Past: past, Prompt: j.prompt, Adapter: j.Adapter, IDs: j.ids[past:][:count]}
	switch j.chunk = 0; {
	case j.Limit == 0:
		if step.Draws, f.Outputs = j.score(step.Draws, past, count, s.config.Accelerator); f.Outputs == 0 {
			return
		}
		f.IDs = f.IDs[:f.Outputs]
	case count == j.unread():
		if len(j.drafts) > 0 {
			f.IDs = slices.Concat(f.IDs, j.drafts)
		}
		f.Outputs = 1 + len(j.drafts)
		step.Draws = j.draws(step.Draws, j.drafts, f.Outputs)
	}
	if j.started.IsZero() {
		j.started, j.CachedTokens = time.Now(), past
		s.counts.PromptTokens += len(j.Prompt)
		s.counts.CachedTokens += past
	}
	j.sequence.Length += len(f.IDs)
	step.Feeds, s.fed = append(step.Feeds, f), append(s.fed, j)
}

// Deliver hands out what the step drew: a token for each of its outputs.
func (s *Scheduler) Deliver(drawn []Drawn) {
	for i, j := range s.fed {
		own := drawn[:s.step.Feeds[i].Outputs]
		drawn = drawn[len(own):]
		if j.Limit == 0 {
			if j.unread() == 0 {
				s.finish(j, nil)
			}
		} else if err := s.accept(j, own); err != nil {
			s.finish(j, err)
		} else if j.Finish != "" {
			s.keep(j)
			s.finish(j, nil)
		} else if n := j.sequence.Length; s.pages.Slides() && (n == j.mark || n == len(j.Prompt)) {
			s.keep(j) // before its windows move on
		}
	}
	s.running = slices.DeleteFunc(s.running, func(j *Job) bool { return j.sequence == nil })
	s.counts.Steps += min(len(s.fed), 1)
	// These would keep the jobs, and their logits, alive.
	clear(s.fed)
	clear(s.step.Feeds)
	clear(s.step.Draws)
	s.fed = s.fed[:0]
	s.report()
}

// finish frees a job's sequence. The next report ends it.
func (s *Scheduler) finish(j *Job, err error) {
	s.release(j)
	if j.family.left--; j.family.left == 0 && s.config.NoPrefixCache {
		if s.prefixes.forget(j.realm); s.drafter != nil {
			s.drafter.prefixes.forget(j.realm)
		}
	}
	j.Err, j.awaits, s.ended = err, fork{}, append(s.ended, j)
}
