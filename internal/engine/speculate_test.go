package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLookUpFollowsTheLongestMatch(t *testing.T) {
	for _, c := range []struct{ ids, want []int }{
		{[]int{1, 2, 3}, nil},
		{[]int{1, 2, 7, 1, 2}, nil},
		{[]int{1, 2, 3, 7, 8, 9, 1, 2, 3}, []int{7, 8}},
		{[]int{1, 2, 3, 7, 0, 1, 2, 3, 8, 9, 0, 1, 2, 3}, []int{8, 9}},
		{[]int{5, 5, 5, 5}, []int{5}},
	} {
		require.True(t, slices.Equal(c.want, lookUp(c.ids, 2)), "%v gives %v", c.ids, lookUp(c.ids, 2))
	}
}

func TestDraftsThatAreRightSaveSteps(t *testing.T) {
	c := sized(1024, 1, 1024)
	c.Drafts = 7
	m := newMock(c, shape{})
	draft := m.draftLike(t, shape{}, 1024)
	m.run(t, Request{Prompt: text(1, 200), Limit: 400, Choice: Choice{Temperature: 1, Seed: 3}})
	stats := m.Stats()
	require.Equal(t, stats.Drafted, stats.Accepted)
	require.Less(t, stats.Steps, 400/8+8)
	require.Less(t, draft.read, 600+10, "the draft model read its past again")
	require.Len(t, draft.prefixes.entries, 1)
}

func TestDraftsThatAreWrongBecomeRare(t *testing.T) {
	c := sized(1024, 1, 1024)
	c.Drafts = 7
	m := newMock(c, shape{})
	draft := m.draftLike(t, shape{ids: 1}, 1024)
	m.run(t, Request{Prompt: text(1, 20), Limit: 1000})
	require.Positive(t, m.Stats().Drafted)
	require.Less(t, max(m.Stats().Drafted, draft.Stats().Steps), 1000/20)
	require.Len(t, draft.prefixes.entries, 1)
}

func TestAJobThatAdmitsNoDraftSeldomAsksForOne(t *testing.T) {
	c := sized(1024, 1, 1024)
	c.Drafts = 7
	m := newMock(c, shape{})
	draft := m.draftLike(t, shape{}, 1024)
	m.run(t, Request{Prompt: text(1, 20), Limit: 1000, Choice: Choice{Hook: func([]int, []float32) {}}})
	require.Zero(t, m.Stats().Drafted)
	require.Less(t, draft.Stats().Steps, 1000/20)
}
