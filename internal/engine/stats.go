package engine

import (
	"sync"

	"github.com/weft/weft/internal/device"
)

// Stats is a models.Stats.
type Stats struct {
	Running, Waiting, MaxBatch                            int
	CacheUsed, CacheCached, CacheAllocated, CacheCapacity int
	Steps, PromptTokens, CachedTokens, GeneratedTokens    int
	Preemptions, Drafted, Accepted                        int
}

// A tally is a scheduler's counts, and the copy of them that other goroutines read.
type tally struct {
	counts Stats

	mu       sync.Mutex
	reported Stats
}

// Stats is those of the last call that returned. Any goroutine may ask.
func (t *tally) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reported
}

// report publishes the counts, and only then ends the jobs that have finished, so that
// their readers find them gone.
func (s *Scheduler) report() {
	c, p := &s.counts, &s.pages
	c.Running, c.Waiting, c.MaxBatch = len(s.running), len(s.waiting), s.config.Cache.Sequences
	c.CacheUsed, c.CacheCached = p.Active()*device.PageTokens, (p.Used()-p.Active())*device.PageTokens
	c.CacheAllocated, c.CacheCapacity = device.PagesFor(p.Size())*device.PageTokens, device.PagesFor(p.limit)*device.PageTokens
	s.mu.Lock()
	s.reported = *c
	s.mu.Unlock()
	for _, j := range s.ended {
		j.end(j.Err)
	}
	clear(s.ended)
	s.ended = s.ended[:0]
}
