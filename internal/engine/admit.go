package engine

import (
	"slices"

	"github.com/weft/weft/internal/device"
)

// A family is jobs that were added together, such as the samples of one prompt.
type family struct{ left int }

// A fork is the first tokens of a sequence. The zero fork has none.
type fork struct {
	*sequence
	length int
}

// A match is what other sequences have in common with a job's.
type match struct {
	fork          // the most that it can share now
	entry  *entry // whose sequence that is, unless it is a running job's
	common int    // more, if a window has let go of it
	soon   fork   // more, if a running job has yet to read it
}

// offer considers a sequence that has so many of the job's ids.
func (m *match) offer(s *sequence, length int, e *entry) {
	if m.common = max(m.common, length); length > m.length && s.Reaches(length) {
		m.fork, m.entry = fork{s, length}, e
	}
}

// keyOf is the key of a job's pages, if they are rotated by a prompt's length.
func (s *Scheduler) keyOf(j *Job, prompt int) key {
	return key{salt: j.Salt, adapter: j.Adapter, rotation: s.config.Layers.Rotation(prompt), realm: j.realm}
}

// match leaves a job its last id to read, for the logits. One that scores needs those of every id.
func (s *Scheduler) match(j *Job) (m match) {
	if j.Limit == 0 {
		return m
	}
	k, ids := s.keyOf(j, s.promptOf(j, len(j.ids))), j.ids[:len(j.ids)-1]
	s.prefixes.find(k, ids, &m)
	for _, other := range s.running {
		if other.sequence == nil || other.Limit == 0 || s.keyOf(other, other.prompt) != k {
			continue
		}
		n := commonPrefix(ids, other.ids)
		m.offer(other.sequence, min(n, other.sequence.Length), nil)
		// A step's delay is worth a page, and the samples of a prompt start together anyway.
		if n > max(other.sequence.Length, m.soon.length) && (n >= m.length+device.PageTokens || other.family == j.family) {
			m.soon = fork{other.sequence, n}
		}
	}
	return m
}

// place gives a job its sequence.
func (s *Scheduler) place(j *Job, m match) {
	j.sequence, j.prompt, j.mark, j.awaits = s.pages.start(m.fork), s.promptOf(j, len(j.ids)), 0, fork{}
	if m.entry != nil {
		s.prefixes.touch(m.entry)
	}
	if m.common >= m.length+device.PageTokens {
		j.mark = m.common
	}
}

// Admit starts waiting jobs while the tokens that they have fit. It passes over one whose
// prefix a running job is still reading. It may be called while a step is being carried out.
func (s *Scheduler) Admit() {
	if len(s.running) == 0 || s.counts.Steps%1024 == 0 {
		s.pages.limit = s.config.Cache.Tokens // the memory that it lacked may be back
	}
	if len(s.waiting) == 0 || len(s.running) == s.config.Cache.Sequences {
		return
	}
	spare := device.PagesFor(s.pages.limit) - s.pages.Active()
	for _, j := range s.running {
		spare -= s.demand(j, fork{j.sequence, j.sequence.Length}, j.sequence.HasRow())
	}
	full := false
	s.waiting = slices.DeleteFunc(s.waiting, func(j *Job) bool {
		if full = full || len(s.running) == s.config.Cache.Sequences; full || j.awaits.pending() {
			return false
		}
		m := s.match(j)
		if m.soon.length > m.length {
			j.awaits = m.soon
			return false
		}
		if spare -= s.demand(j, m.fork, false); spare < 0 && len(s.running) > 0 {
			full = true
			return false
		}
		s.place(j, m)
		s.running = append(s.running, j)
		return true
	})
}

func (f fork) pending() bool { return f.sequence != nil && !f.freed && f.Length < f.length }

// demand is how many more pages a job would make active, if it went on from some tokens. That
// includes one that it may yet need, or the newest would be read only to be pre-empted.
func (s *Scheduler) demand(j *Job, from fork, active bool) int {
	goal := min(j.longest(), len(j.ids)+device.PageTokens)
	switch pages := s.pages.Room(goal); {
	case active:
		return max(pages-s.pages.Room(from.length), 0)
	case from.sequence == nil || pages < device.PagesFor(goal): // a ring soon shares nothing
		return pages
	default:
		return pages - from.Busy(from.length)
	}
}

// keep offers what a job has read, if anything, to the prefix cache.
func (s *Scheduler) keep(j *Job) {
	if j.Limit > 0 && j.sequence != nil && j.sequence.Length > 0 {
		s.prefixes.add(s.keyOf(j, j.prompt), j.ids[:j.sequence.Length], j.sequence)
	}
}

// release frees a job's sequence, if it has one.
func (s *Scheduler) release(j *Job) {
	if j.sequence != nil {
		s.pages.free(j.sequence)
		j.sequence, j.drafts = nil, nil
	}
}
