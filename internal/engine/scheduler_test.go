package engine

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/layers"
)

// A mock plays the ranks. Its next token is a hash of the whole sequence and of the
// draw's seed, so any slip in what it is fed changes all that follow.
type mock struct {
	*Scheduler
	sequences      map[int][]int
	starts, widest int
	window         int // that every layer keeps, or 0
	short          int // a longrope's original context, or 0
}

func newMock(cache layers.CacheConfig) *mock {
	m := &mock{sequences: map[int][]int{}}
	m.Scheduler = NewScheduler(Config{Cache: cache, Layers: m, NotFinite: "the cause"})
	return m
}

// Room learns the window from the first step, as a cache does.
func (m *mock) Room(length int) int {
	if m.window != 0 && m.starts > 0 {
		return min(length, m.window)
	}
	return length
}

func (m *mock) Prompt(prompt, length int) int {
	if m.short != 0 && length > m.short {
		return max(prompt, m.short+1)
	}
	return prompt
}

const poison = 1000 // an id after which the logits are NaN

func (m *mock) step(t *testing.T) bool {
	planned := m.Plan()
	if planned == nil {
		return false
	}
	s := decodeStep(planned.encode())
	for _, serial := range s.Drop {
		require.Contains(t, m.sequences, serial)
		delete(m.sequences, serial)
	}
	var drawn []Drawn
	for _, f := range s.Feeds {
		require.Len(t, m.sequences[f.Serial], f.Past)
		require.True(t, !s.Decode || len(f.IDs) == 1 && f.Past >= f.Prompt-min(m.short, 1))
		if f.Past == 0 {
			m.starts++
		}
		ids := append(m.sequences[f.Serial], f.IDs...) //nolint:gocritic // stored below
		m.sequences[f.Serial] = ids
		hash, score := uint64(0), 0.0
		for _, id := range ids {
			if hash = hash*1099511628211 + uint64(id); id == poison {
				score = math.NaN()
			}
		}
		for range f.Outputs {
			draw := s.Draws[len(drawn)]
			require.Equal(t, planned.Draws[len(drawn)].Sampling, draw.Sampling)
			drawn = append(drawn, Drawn{Scored: device.Score(float32(score), int((hash^draw.Seed)>>20%poison))})
		}
	}
	pages := 0
	for _, ids := range m.sequences {
		pages += device.PagesFor(m.Room(len(ids)))
	}
	require.LessOrEqual(t, pages, device.PagesFor(m.config.Cache.Tokens))
	require.LessOrEqual(t, len(m.sequences), m.config.Cache.Sequences)
	m.widest = max(m.widest, len(s.Feeds))
	m.Deliver(drawn)
	return true
}

func (m *mock) finish(t *testing.T) {
	for m.step(t) {
	}
	require.Empty(t, m.sequences)
	require.Equal(t, device.PagesFor(m.config.Cache.Tokens), m.freePages)
}

func generated(j *Job) (ids []int) {
	for token := range j.Tokens {
		ids = append(ids, token.ID)
	}
	return ids
}

func TestEveryJobGetsWhatItGetsAlone(t *testing.T) {
	preemptions := 0
	for seed := range uint64(45) {
		rng := rand.New(rand.NewPCG(seed, 0))
		cache := layers.CacheConfig{Context: 2 + rng.IntN(700), Sequences: 1 + rng.IntN(9)}
		cache.Tokens = cache.Context + rng.IntN(cache.Context)
		m := newMock(cache)
		m.window, m.short = 96*int(seed/30), 100*int(seed/38)
		var jobs []*Job
		for range 12 {
			r := Request{Prompt: make([]int, 1+rng.IntN(1+rng.IntN(cache.Context))), Choice: Choice{Temperature: 1, TopP: 0.5, TopK: 9, Seed: rng.Uint64()}}
			if r.Limit = rng.IntN(cache.Context - len(r.Prompt) + 2); rng.IntN(6) == 0 {
				r.Limit = 0
			}
			ctx, cancel := context.WithCancel(t.Context())
			j := NewJob(ctx, r)
			m.Add(j)
			for range rng.IntN(4) {
				m.step(t)
			}
			if rng.IntN(6) == 0 {
				cancel()
				continue
			}
			defer cancel()
			jobs = append(jobs, j)
		}
		m.finish(t)
		preemptions += max(m.starts-12, 0)
		for _, j := range jobs {
			alone, twin := newMock(cache), NewJob(t.Context(), j.Request)
			alone.Add(twin)
			alone.finish(t)
			got := generated(j)
			require.NoError(t, j.Err)
			require.Len(t, got, j.Limit)
			require.Equal(t, generated(twin), got, "seed %d", seed)
		}
	}
	require.Greater(t, preemptions, 30)
}

func TestTheNewestJobGivesWay(t *testing.T) {
	m := newMock(layers.CacheConfig{Context: 256, Sequences: 8, Tokens: 256})
	var jobs []*Job
	for range 3 {
		jobs = append(jobs, NewJob(t.Context(), Request{Prompt: []int{1}, Limit: 256}))
	}
	m.Add(jobs...)
	for range 256 {
		m.step(t)
	}
	// Eight pages hold three sequences of two, then two of four.
	require.Equal(t, []int{256, 128, 64}, []int{len(jobs[0].Tokens), len(jobs[1].Tokens), len(jobs[2].Tokens)})
	require.Equal(t, 3, m.starts, "a job was read again with no room to go on")
	m.finish(t)
}

func TestACacheOfWholeContextsRunsAWholeBatch(t *testing.T) {
	m := newMock(layers.CacheConfig{Context: 70, Sequences: 32, Tokens: 32 * 96})
	for i := range 32 {
		m.Add(NewJob(t.Context(), Request{Prompt: make([]int, 30+i), Limit: 41 - i}))
	}
	m.finish(t)
	require.Equal(t, []int{32, 32}, []int{m.widest, m.starts})
}

func TestWindowsLetLongJobsShareOneContextsRoom(t *testing.T) {
	m := newMock(layers.CacheConfig{Context: 1024, Sequences: 8, Tokens: 1024})
	m.window = 128
	for range 8 {
		m.Add(NewJob(t.Context(), Request{Prompt: make([]int, 900), Limit: 100}))
	}
	m.finish(t)
	require.Equal(t, []int{8, 8}, []int{m.widest, m.starts})
}

func TestAJobThatOutgrowsALongRopeIsReadAgainOnce(t *testing.T) {
	m := newMock(layers.CacheConfig{Context: 2048, Sequences: 4, Tokens: 8192})
	m.short = 1100
	for _, prompt := range []int{1000, 1090, 1100, 1101} {
		m.Add(NewJob(t.Context(), Request{Prompt: make([]int, prompt), Limit: 101}))
	}
	m.finish(t)
	require.Equal(t, 4+2, m.starts)
}

func TestLogitsThatAreNotFiniteEndOnlyTheirJob(t *testing.T) {
	m := newMock(layers.CacheConfig{Context: 64, Sequences: 2, Tokens: 128})
	bad, good := NewJob(t.Context(), Request{Prompt: []int{1, poison}, Limit: 5}), NewJob(t.Context(), Request{Prompt: []int{1}, Limit: 5})
	m.Add(bad, good)
	m.finish(t)
	require.EqualError(t, bad.Err, "the logits after 2 tokens are NaN or infinite: the cause")
	require.Empty(t, generated(bad))
	require.Len(t, generated(good), 5)
}
