package engine

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/paging"
	"github.com/weft/weft/layers"
)

// A mock plays the ranks. Its next token is a hash of the whole sequence and of the
// draw's seed, so any slip in what it is fed changes all that follow. Like a rank, it
// counts its pages in a ledger of its own.
type mock struct {
	*Scheduler
	shape
	ledger         *paging.Ledger
	sequences      map[int]*mockSequence
	starts, widest int
	read           int // tokens
}

// A shape is what a mock's layers are like.
type shape struct {
	windows []int
	short   int // a longrope's original context, or 0
	memory  int // the most tokens that the cache can expand to, or 0
	ids     int // how many it draws from, or 0 for many
}

type mockSequence struct {
	*paging.Sequence
	ids      []int
	rotation int
}

func newMock(c Config, s shape) *mock {
	m := &mock{shape: s, sequences: map[int]*mockSequence{}}
	c.Layers, c.NotFinite, c.Cache.Rewind, c.Cache.Initial = m, "the cause", Rewind, cmp.Or(c.Cache.Initial, c.Cache.Tokens)
	m.ledger = paging.NewLedger(paging.Config(c.Cache))
	for _, window := range s.windows {
		m.ledger.Pool(window, nil)
	}
	m.Scheduler = NewScheduler(c, func(tokens int) int {
		m.ledger.Expand(min(tokens, cmp.Or(m.memory, tokens)))
		return m.ledger.Size()
	})
	return m
}

func sized(context, sequences, tokens int) Config {
	return Config{Cache: layers.CacheConfig{Context: context, Sequences: sequences, Tokens: tokens}}
}

func (m *mock) Windows() []int { return m.windows }

func (m *mock) Prompt(prompt, length int) int {
	if m.short != 0 && length > m.short {
		return max(prompt, m.short+1)
	}
	return prompt
}

func (m *mock) Rotation(prompt int) int {
	if m.short != 0 && prompt > m.short {
		return 1
	}
	return 0
}

const poison = 1000 // an id after which the logits are NaN

func (m *mock) step(t testing.TB) bool {
	planned := m.Plan()
	if planned == nil {
		return false
	}
	drawn := m.carryOut(t, planned)
	m.Admit()
	m.Deliver(drawn)
	return true
}

// must is far quicker than require, which matters for a check on every token.
func must(t testing.TB, ok bool, what string) {
	if !ok {
		t.Helper()
		t.Fatal(what)
	}
}

func (m *mock) carryOut(t testing.TB, planned *Step) (drawn []Drawn) {
	s := decodeStep(planned.encode())
	for _, e := range s.Edits {
		from := m.sequences[cmp.Or(e.From, e.Serial)]
		must(t, from != nil && from.Reaches(e.Length), "an edit is of tokens that are not there")
		switch ids := slices.Clone(from.ids[:e.Length]); {
		case e.From != 0:
			fork, _ := from.Fork(e.Length)
			m.sequences[e.Serial] = &mockSequence{fork, ids, from.rotation}
		case e.Length > 0:
			from.Truncate(e.Length)
			from.ids = ids
		default:
			from.Free()
			delete(m.sequences, e.Serial)
		}
	}
	for _, f := range s.Feeds {
		if f.Past == 0 {
			m.sequences[f.Serial] = &mockSequence{Sequence: m.ledger.Add(), rotation: m.Rotation(f.Prompt)}
			m.starts++
		}
		own, length := m.sequences[f.Serial], f.Past+len(f.IDs)
		lacks, _ := own.Lacks(length)
		must(t, own.Length == f.Past && lacks == 0, "a feed does not fit")
		must(t, own.rotation == m.Rotation(f.Prompt), "a sequence mixes frequencies")
		must(t, f.Outputs == 0 || own.rotation == m.Rotation(max(length, f.Prompt)), "a token is drawn under the wrong frequencies")
		must(t, !s.Decode || len(f.IDs) == 1 && f.Outputs == 1 && f.Past > 0, "a decode step has other feeds")
		own.Grow(length)
		own.Length, own.ids, m.read = length, append(own.ids, f.IDs...), m.read+len(f.IDs)
		hash, score := uint64(0), 0.0
		for i, id := range own.ids {
			if hash = hash*1099511628211 + uint64(id); id == poison {
				score = math.NaN()
			}
			if i >= length-f.Outputs {
				draw := s.Draws[len(drawn)]
				must(t, planned.Draws[len(drawn)].Sampling == draw.Sampling, "a draw changed on its way")
				drawn = append(drawn, Drawn{Scored: device.Score(float32(score), int((hash^draw.Seed)>>20)%cmp.Or(m.ids, poison))})
			}
		}
	}
	m.widest = max(m.widest, len(s.Feeds))
	return drawn
}

// finish runs every job to its end, and checks that the prefix cache alone then holds pages.
func (m *mock) finish(t *testing.T) {
	for m.step(t) {
	}
	stats := m.Stats()
	require.Zero(t, stats.Running+stats.Waiting+stats.CacheUsed+m.ledger.Active())
	require.Len(t, m.sequences, len(m.prefixes.entries))
	require.Equal(t, m.ledger.Used()*device.PageTokens, stats.CacheCached)
	require.Equal(t, m.config.Cache.Sequences, m.pages.FreeRows())
}

// drain evicts everything, and checks that every page of every pool is then free.
func (m *mock) drain(t *testing.T) {
	for m.prefixes.evict(3) {
	}
	m.finish(t)
	require.Empty(t, m.sequences)
	require.Zero(t, m.pages.Used()+m.prefixes.ids)
}

// draftLike has another mock draft, which is right unless it draws from other ids.
func (m *mock) draftLike(t *testing.T, s shape, context int) *mock {
	draft := newMock(m.config.draftConfig(nil, context), s)
	m.draftBy(draft.Scheduler, poison, func(step *Step) ([]Drawn, bool) { return draft.carryOut(t, step), true })
	return draft
}

// run takes one request to its end.
func (m *mock) run(t *testing.T, r Request) *Job {
	j := NewJob(t.Context(), r)
	m.Add(j)
	m.finish(t)
	return j
}

// text is so many ids, which differ from the first on for each kind.
func text(kind, n int) []int {
	rng, ids := rand.New(rand.NewPCG(uint64(kind), 0)), make([]int, n)
	for i := range ids {
		ids[i] = rng.IntN(poison)
	}
	ids[0] = kind
	return ids
}

func generated(j *Job) (ids []int) {
	for token := range j.Tokens {
		ids = append(ids, token.ID)
	}
	return ids
}
