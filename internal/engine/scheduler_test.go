package engine

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryJobGetsWhatItGetsAlone(t *testing.T) {
	var total Stats
	for seed := range uint64(120) {
		rng := rand.New(rand.NewPCG(seed, 0))
		c := sized(2+rng.IntN(500), 1+rng.IntN(9), 0)
		c.Cache.Tokens = c.Cache.Context + rng.IntN(2*c.Cache.Context)
		s := shape{windows: [][]int{{0}, {40}, {0, 1}, {33, 100}}[rng.IntN(4)], short: 100 * (rng.IntN(4) / 3), ids: 2 + rng.IntN(2)}
		plain := c
		c.Cache.Initial, c.NoPrefixCache, c.PromptChunk = 1+rng.IntN(c.Cache.Tokens), rng.IntN(5) == 0, rng.IntN(3)*(1+rng.IntN(80))
		c.Drafts, c.PromptLookup = rng.IntN(2)*(1+rng.IntN(MaxDrafts)), rng.IntN(2) == 0
		m := newMock(c, s)
		if rng.IntN(2) == 0 {
			m.draftLike(t, shape{windows: []int{50 * rng.IntN(2)}, ids: s.ids + rng.IntN(2)}, 1+rng.IntN(c.Cache.Context))
		}
		var jobs []*Job
		texts := [][]int{nil}
		for range 12 {
			// A prompt is the start of an earlier job's ids, and perhaps more.
			text := texts[rng.IntN(len(texts))]
			r := Request{Prompt: slices.Clone(text[:len(text)-rng.IntN(1+rng.IntN(1+len(text)))]), Salt: "ab"[:rng.IntN(5)/4]}
			for more := rng.IntN(2) * rng.IntN(1+c.Cache.Context/2); more > 0 || len(r.Prompt) == 0; more-- {
				r.Prompt = append(r.Prompt, rng.IntN(s.ids))
			}
			r.Prompt, r.Choice = r.Prompt[:min(len(r.Prompt), c.Cache.Context)], Choice{Temperature: 1, TopP: 0.5, TopK: 9, Seed: rng.Uint64()}
			if r.Limit = rng.IntN(c.Cache.Context - len(r.Prompt) + 2); rng.IntN(6) == 0 {
				r.Limit = 0
			}
			ctx, cancel := context.WithCancel(t.Context())
			var samples []*Job
			for r.Sample = range 1 + rng.IntN(2)*rng.IntN(4) {
				samples = append(samples, NewJob(ctx, r))
			}
			m.Add(samples...)
			for range rng.IntN(1 + rng.IntN(200)) {
				m.step(t)
			}
			if texts = append(texts, samples[0].ids); rng.IntN(6) == 0 {
				cancel()
				continue
			}
			defer cancel()
			jobs = append(jobs, samples...)
		}
		m.finish(t)
		require.True(t, !c.NoPrefixCache || len(m.sequences) == 0, "seed %d", seed)
		m.drain(t)
		for _, j := range jobs {
			got := generated(j)
			require.NoError(t, j.Err)
			require.Len(t, got, j.Limit)
			require.Equal(t, generated(newMock(plain, s).run(t, j.Request)), got, "seed %d", seed)
		}
		stats := m.Stats()
		total.Preemptions, total.CachedTokens = total.Preemptions+stats.Preemptions, total.CachedTokens+stats.CachedTokens
		total.Drafted, total.Accepted = total.Drafted+stats.Drafted, total.Accepted+stats.Accepted
	}
	t.Logf("%+v", total)
	require.Greater(t, min(total.Preemptions, total.CachedTokens/100, total.Accepted/10, (total.Drafted-total.Accepted)/10), 100)
}

func TestTheNewestJobGivesWay(t *testing.T) {
	m := newMock(sized(256, 8, 256), shape{})
	var jobs []*Job
	for i := range 3 {
		jobs = append(jobs, NewJob(t.Context(), Request{Prompt: []int{i}, Limit: 256}))
	}
	m.Add(jobs...)
	for range 256 {
		m.step(t)
	}
	// Eight pages hold three sequences of two, then two of four.
	require.Equal(t, []int{256, 128, 64}, []int{len(jobs[0].ids) - 1, len(jobs[1].ids) - 1, len(jobs[2].ids) - 1})
	require.Equal(t, 3, m.starts, "a job was read again with no room to go on")
	m.finish(t)
}

func TestACacheOfWholeContextsRunsAWholeBatch(t *testing.T) {
	m := newMock(sized(70, 32, 32*96), shape{})
	for i := range 32 {
		m.Add(NewJob(t.Context(), Request{Prompt: text(i, 30+i), Limit: 41 - i}))
	}
	m.finish(t)
	require.Equal(t, []int{32, 32}, []int{m.widest, m.starts})
}

func TestWindowsLetLongJobsShareOneContextsRoom(t *testing.T) {
	m := newMock(sized(1024, 8, 1024), shape{windows: []int{64}})
	m.config.PromptChunk = 512
	for i := range 8 {
		m.Add(NewJob(t.Context(), Request{Prompt: text(i, 900), Limit: 100}))
	}
	m.finish(t)
	require.Equal(t, []int{8, 8}, []int{m.widest, m.starts})
}

func TestAJobThatOutgrowsALongRopeIsReadAgainOnce(t *testing.T) {
	m := newMock(sized(2048, 4, 8192), shape{short: 1100})
	for i, prompt := range []int{1000, 1090, 1100, 1101} {
		m.Add(NewJob(t.Context(), Request{Prompt: text(i, prompt), Limit: 101}))
	}
	m.finish(t)
	require.Equal(t, 4+2, m.starts)
}

func TestLogitsThatAreNotFiniteEndOnlyTheirJob(t *testing.T) {
	m := newMock(sized(64, 2, 128), shape{})
	bad, good := NewJob(t.Context(), Request{Prompt: []int{1, poison}, Limit: 5}), NewJob(t.Context(), Request{Prompt: []int{1}, Limit: 5})
	m.Add(bad, good)
	m.finish(t)
	require.EqualError(t, bad.Err, "the logits after 2 tokens are NaN or infinite: the cause")
	require.Empty(t, generated(bad))
	require.Len(t, generated(good), 5)
}

func TestAPromptIsReadInSmallChunksOnlyBesideAStream(t *testing.T) {
	// chunks is the tokens of each step, until a job has its first.
	chunks := func(m *mock, kind int) (tokens []int) {
		j := NewJob(t.Context(), Request{Prompt: text(kind, 1024), Limit: 1000})
		for m.Add(j); len(j.ids) == len(j.Prompt); {
			before := m.read
			m.step(t)
			tokens = append(tokens, m.read-before)
		}
		return tokens
	}
	m := newMock(sized(2048, 4, 8192), shape{})
	require.Equal(t, []int{512, 512}, chunks(m, 1))
	require.Equal(t, slices.Repeat([]int{1 + 32}, 32), chunks(m, 2))

	long, short := NewJob(t.Context(), Request{Prompt: text(3, 2000), Limit: 1}), NewJob(t.Context(), Request{Prompt: text(4, 40), Limit: 1})
	m.Add(long)
	m.Add(short)
	m.step(t)
	m.step(t)
	require.Equal(t, Length, short.Finish, "a short prompt waited for a long one")
}

func TestPlanningADecodeStepAllocatesNothing(t *testing.T) {
	m, drawn := decoding(t, 8)
	require.Zero(t, testing.AllocsPerRun(100, func() { m.decodeStep(drawn) }))
}

// decoding is a scheduler with so many streams, which need no ranks.
func decoding(t testing.TB, streams int) (*mock, []Drawn) {
	m := newMock(sized(1<<16, streams, streams<<16), shape{})
	for kind := range streams {
		m.Add(NewJob(t.Context(), Request{Prompt: text(kind, 2), Limit: 1<<16 - 1, Choice: Choice{Temperature: 1}}))
	}
	drawn := make([]Drawn, streams)
	for range 1100 { // after which the lists of ids seldom have to grow
		m.decodeStep(drawn)
	}
	return m, drawn
}

func (m *mock) decodeStep(drawn []Drawn) {
	m.Plan()
	m.Deliver(drawn)
	for _, j := range m.running {
		j.outbox.tokens = j.outbox.tokens[:0]
	}
}

// BenchmarkBetweenSteps is the scheduler's share of the time for which a device waits.
func BenchmarkBetweenSteps(b *testing.B) {
	m, drawn := decoding(b, 256)
	for b.Loop() {
		if m.decodeStep(drawn); len(m.running) == 0 {
			b.StopTimer()
			m, drawn = decoding(b, 256)
			b.StartTimer()
		}
	}
}
