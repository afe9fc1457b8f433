package engine

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// cached is how much of a prompt is reused.
func (m *mock) cached(t *testing.T, prompt ...[]int) int {
	return m.run(t, Request{Prompt: slices.Concat(prompt...), Limit: 1}).CachedTokens
}

func TestAPromptReusesEveryTokenThatItShares(t *testing.T) {
	m := newMock(sized(512, 4, 2048), shape{})
	first := m.run(t, Request{Prompt: text(1, 100), Limit: 21})
	require.Equal(t, 120, m.cached(t, first.ids, text(2, 10)), "the reply, but for its last token, which was never read")
	require.Equal(t, 99, m.cached(t, first.Prompt), "the last token is read for its logits")
	require.Equal(t, 45, m.cached(t, first.Prompt[:45], text(3, 10)))
	require.Equal(t, 0, m.cached(t, first.Prompt[1:]))
	require.Len(t, m.prefixes.entries, 3, "an entry that another covers was kept")

	salted := Request{Prompt: first.Prompt, Limit: 1, Salt: "pepper"}
	require.Equal(t, []int{0, 99}, []int{m.run(t, salted).CachedTokens, m.run(t, salted).CachedTokens})
	read := m.read
	m.run(t, Request{Prompt: first.Prompt})
	require.Equal(t, 100, m.read-read, "scoring needs every row")
	m.drain(t)
}

func TestTheLeastRecentlyUsedPrefixLosesItsEnd(t *testing.T) {
	m := newMock(sized(128, 1, 9*32), shape{})
	for _, kind := range []int{1, 2, 1} {
		m.cached(t, text(kind, 128))
	}
	m.cached(t, text(3, 96))
	require.Equal(t, 127, m.cached(t, text(1, 128)))
	require.Equal(t, 32, m.cached(t, text(2, 128)), "two pages went for the third prompt, and one to copy a shared page")
}

func TestEntriesThatShareTheirPagesAreBounded(t *testing.T) {
	m := newMock(sized(32, 1, 1<<20), shape{})
	for i := range maxEntries + 10 {
		m.Add(NewJob(t.Context(), Request{Prompt: []int{i / 100, i % 100}, Limit: 1}))
		for m.step(t) {
		}
	}
	require.Len(t, m.prefixes.entries, maxEntries)
}

func TestPromptsThatArriveTogetherAreReadOnce(t *testing.T) {
	for _, noCache := range []bool{false, true} {
		for _, windows := range [][]int{{0}, {40}} {
			c := sized(1024, 3, 1024)
			c.NoPrefixCache = noCache
			m := newMock(c, shape{windows: windows})
			var samples []*Job
			for sample := range 8 {
				samples = append(samples, NewJob(t.Context(), Request{Prompt: text(1, 700), Limit: 1 + sample, Choice: Choice{Sample: sample}}))
			}
			m.Add(samples...)
			m.finish(t)
			require.Equal(t, 700+7+(1+7)*7/2, m.read)
			require.Equal(t, 3, m.widest, "three of them fit only by sharing")
			require.Equal(t, noCache, len(m.sequences) == 0)
		}
	}
	m := newMock(sized(1024, 4, 4096), shape{})
	for kind := range 4 {
		m.Add(NewJob(t.Context(), Request{Prompt: slices.Concat(text(9, 600), text(kind, 10)), Limit: 1}))
	}
	m.finish(t)
	require.Equal(t, 600+4*10, m.read)
}

func TestAWindowIsKeptWherePromptsPart(t *testing.T) {
	m, system := newMock(sized(1024, 8, 8192), shape{windows: []int{0, 40}}), text(9, 300)
	first := m.run(t, Request{Prompt: slices.Concat(system, text(1, 200)), Limit: 200})
	require.Equal(t, 699, m.cached(t, first.ids, text(2, 10)))
	require.Equal(t, 495, m.cached(t, first.Prompt[:495], text(2, 10)), "a next turn that words the reply otherwise")
	require.Equal(t, []int{0, 300}, []int{m.cached(t, system, text(2, 200)), m.cached(t, system, text(3, 200))})
	m.drain(t)
}

func TestNoPageIsReusedUnderOtherFrequencies(t *testing.T) {
	m, ids := newMock(sized(512, 2, 2048), shape{short: 100}), text(1, 200)
	var got []int
	for _, length := range []int{90, 101, 100, 200} {
		got = append(got, m.cached(t, ids[:length]))
	}
	require.Equal(t, []int{0, 0, 90, 101}, got)
}

func TestAJobThatLeavesReturnsItsPages(t *testing.T) {
	for steps, stage := range []string{"queued", "in prefill", "about to decode", "mid-stream"} {
		m := newMock(sized(1024, 2, 2048), shape{})
		ctx, cancel := context.WithCancel(t.Context())
		request := Request{Prompt: text(1, 800), Limit: 50}
		leaver, other := NewJob(ctx, request), NewJob(t.Context(), request)
		m.Add(leaver)
		m.Add(other) // which waits for the leaver to read their prompt
		for range steps {
			m.step(t)
		}
		cancel()
		m.finish(t)
		require.Len(t, generated(leaver), max(steps-1, 0), stage)
		require.ErrorIs(t, leaver.Err, context.Canceled, stage)
		require.Equal(t, generated(newMock(m.config, shape{}).run(t, request)), generated(other), stage)
		m.drain(t)
	}
}

func TestTheCacheExpandsAsItIsUsed(t *testing.T) {
	c := sized(1024, 4, 4096)
	c.Cache.Initial = 64
	m := newMock(c, shape{memory: 512})
	m.run(t, Request{Prompt: text(1, 10), Limit: 100})
	require.Equal(t, 128, m.Stats().CacheAllocated)

	// Another model takes the memory. Only the job that cannot fit fails, and not for good.
	long, short := NewJob(t.Context(), Request{Prompt: text(2, 500), Limit: 100}), NewJob(t.Context(), Request{Prompt: text(3, 300), Limit: 100})
	m.Add(long, short)
	m.finish(t)
	require.EqualError(t, long.Err, "out of device memory: the request needs a cache of 513 tokens, and there is room for 512")
	require.Len(t, generated(short), 100)
	m.memory = 0
	require.Len(t, generated(m.run(t, long.Request)), 100)
	require.Equal(t, 1024, m.Stats().CacheAllocated)
}
