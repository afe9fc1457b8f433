package engine

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/grammar"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A trial is a job that has generated some tokens, and the logits of its next.
type trial struct {
	*Job
	bias    map[int]float64
	allowed []int // or nil for all
	logits  []float32
}

var errHook = errors.New("the hook's own error")

// randomTrial uses each setting with one chance in so many.
func randomTrial(t *testing.T, rng *rand.Rand, vocabulary, odds int) trial {
	c, bias, sometimes := Choice{}, map[int]float64{}, func() bool { return rng.IntN(odds) == 0 }
	for sometimes() && len(bias) < 2 {
		bias[rng.IntN(vocabulary)] = []float64{4, -2, math.Inf(-1)}[rng.IntN(3)]
	}
	if c.Bias = Offsets(bias); sometimes() {
		c.Repetition = 2
	}
	if sometimes() {
		c.Presence, c.Frequency = 1.5, -1
	}
	if sometimes() {
		c.Temperature, c.TopK = 1, 1 // which has the ranks deal out the rows, and is still greedy
	}
	if sometimes() {
		c.Measures, c.TopLogProbs = true, []int{0, 2, MaxTop}[rng.IntN(3)]
	}
	if rng.IntN(odds*odds) == 0 {
		c.Hook = func(ids []int, logits []float32) {
			if len(ids) == 9 {
				panic(errHook)
			}
			logits[ids[0]] = 9
		}
	}
	ids, logits := make([]int, 4+rng.IntN(9)), make([]float32, vocabulary)
	for i := range ids {
		ids[i] = rng.IntN(vocabulary)
	}
	for i := range logits {
		logits[i] = float32(rng.IntN(33))/4 - 4 // which have ties, and sums that are exact
	}
	var allowed []int
	if sometimes() {
		// The generated ids, and then any of a few, three times.
		var parts, few []*grammar.Grammar
		allowed = []int{rng.IntN(vocabulary), vocabulary - 1, 0, 1, 2}[:3+rng.IntN(3)]
		for _, id := range ids[3:] {
			parts = append(parts, grammar.Token(id))
		}
		for _, id := range allowed {
			few = append(few, grammar.Token(id))
		}
		c.Grammar = grammar.NewVocabulary(make([][]byte, vocabulary+1), []int{vocabulary}).Start(grammar.Sequence(append(parts, grammar.Repeat(grammar.Choice(few...), 3, 3))...))
	}
	j := NewJob(t.Context(), Request{Prompt: ids[:3], Limit: 99, Choice: c})
	j.ids = ids
	return trial{j, bias, allowed, logits}
}

// check works out the trial in float64, with nothing that the engine uses.
func (tr trial) check(got Drawn) {
	if tr.Hook != nil && len(tr.ids) == 9 {
		ranktest.Check(errors.Is(got.err, errHook), "the hook's panic became %v", got.err)
		return
	}
	scores, order, sum := make([]float64, len(tr.logits)), make([]int, len(tr.logits)), 0.0
	for id, logit := range tr.logits {
		x := float64(logit) + tr.bias[id]
		if tr.Repetition != 0 && slices.Contains(tr.ids, id) {
			x = min(x*tr.Repetition, x/tr.Repetition)
		}
		if count := len(slices.DeleteFunc(slices.Clone(tr.ids[3:]), func(other int) bool { return other != id })); count > 0 {
			x -= tr.Presence + tr.Frequency*float64(count)
		}
		if tr.Hook != nil && id == tr.ids[0] {
			x = 9
		}
		if tr.allowed != nil && !slices.Contains(tr.allowed, id) {
			x = math.Inf(-1)
		}
		scores[id], order[id], sum = x, id, sum+math.Exp(float64(logit))
	}
	if math.IsInf(slices.Max(scores), -1) {
		ranktest.Check(!got.Finite(), "drew %d where nothing is possible", got.ID())
		return
	}
	want := slices.Index(scores, slices.Max(scores))
	ranktest.Check(got.err == nil && got.ID() == want, "%+v drew %d, not %d: %v", tr.Choice, got.ID(), want, got.err)
	ranktest.Check(tr.Measures == (got.Likelihood != nil), "%+v has the likelihood %v", tr.Choice, got.Likelihood)
	if !tr.Measures {
		return
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(tr.logits[b], tr.logits[a]) })
	ids, all := append([]int{want}, order[:min(tr.TopLogProbs, len(order))]...), append([]Candidate{{want, got.Likelihood.LogProb}}, got.Likelihood.Top...)
	ranktest.Check(slices.EqualFunc(all, ids, func(c Candidate, id int) bool {
		return c.ID == id && math.Abs(float64(c.LogProb-tr.logits[id])+math.Log(sum)) < 1e-5
	}), "the likelihoods of %v are not %v", ids, all)
}

// One drawer meets steps with many mixtures of settings, so it changes between its graphs.
// The other ranks have only what is announced to other processes.
func TestDrawsMatchFloat64HoweverLogitsLie(t *testing.T) {
	for _, size := range []struct{ rows, vocabulary int }{{1, 3}, {6, 333}, {20, 70}} {
		ranktest.Each(t, []mesh.Shape{{1}, {4}, {2, 3}}, func(r *mesh.Rank) {
			rng := rand.New(rand.NewPCG(1, 1))
			for _, placements := range [][]tensor.Placement{
				{tensor.Shard(mesh.Axis0, 1), tensor.Partial(mesh.Axis1)},
				{tensor.Shard(mesh.Axis0, 0), layers.Hidden()},
				{tensor.Shard(mesh.Axis0, 1), tensor.Shard(mesh.Axis1, 0)},
				{tensor.Shard(mesh.All, 1)},
				{},
			} {
				shape, d := tensor.Shape{size.rows, size.vocabulary}, NewDrawer(r, size.rows)
				logits := tensor.FromSlice(r, make([]float32, size.rows*size.vocabulary), shape, placements...)
				for step := range 14 {
					var trials []trial
					var draws []Draw
					var values []float32
					for range size.rows {
						tr := randomTrial(t, rng, size.vocabulary, []int{1, 2, 4, 30}[step%4])
						trials, draws, values = append(trials, tr), tr.draws(draws, nil, 1), append(values, tr.logits...)
					}
					if draws = draws[:size.rows-rng.IntN(2)*size.rows/4]; !d.leads() {
						draws = decodeDraws(appendDraws(nil, draws))
					}
					tensor.Assign(logits, tensor.FromSlice(r, values, shape, placements...))
					if d.Set(draws); step%5 == 4 {
						d.Draw(logits)
					} else {
						d.Replay(logits)
					}
					drawn := ranktest.Must(d.Read(nil))
					ranktest.Check(!d.leads() || len(drawn) == len(draws), "%d results of %d draws", len(drawn), len(draws))
					for i, got := range drawn {
						trials[i].check(got)
					}
				}
				d.Close()
			}
		})
	}
}

func TestAGraphFollowsEditsThatOutgrowTheirMemory(t *testing.T) {
	const vocabulary = 20_000
	ranktest.Each(t, []mesh.Shape{{2}}, func(r *mesh.Rank) {
		d, logits := NewDrawer(r, 1), tensor.Zeros(r, dtype.F32, tensor.Shape{1, vocabulary}, tensor.Shard(mesh.Axis0, 1))
		for _, count := range []int{10, 5000, 20, vocabulary} {
			bias := map[int]float64{}
			for id := range count {
				bias[id] = float64(id)
			}
			tensor.Write(logits, make([]float32, vocabulary))
			d.Set([]Draw{{edits: edits{bias: Offsets(bias)}}})
			d.Replay(logits)
			drawn := ranktest.Must(d.Read(nil))
			ranktest.Check(!d.leads() || drawn[0].ID() == count-1, "a bias that rises over %d ids drew %v", count, drawn)
		}
	})
}

func TestADraftIsDrawnAsIfThoseBeforeItWereAccepted(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		tr, guesses := randomTrial(t, rng, 300, 2), []int{rng.IntN(3), rng.IntN(3), rng.IntN(300), rng.IntN(3)}
		j, drafts := tr.Job, tr.admit(guesses)
		if j.Hook != nil {
			guesses = nil
		} else if tr.allowed != nil {
			guesses = guesses[:min(3, slices.IndexFunc(append(guesses, -1), func(id int) bool { return !slices.Contains(tr.allowed, id) }))]
		}
		require.Equal(t, guesses, drafts)
		together := decodeDraws(appendDraws(nil, j.draws(nil, drafts, len(drafts)+1)))
		for i := range together {
			require.Equal(t, appendDraws(nil, j.draws(nil, nil, 1)), appendDraws(nil, together[i:i+1]))
			j.ids = append(j.ids, drafts[i:min(i+1, len(drafts))]...)
		}
	}
}

// penalized is a step in which one row has a bias and every penalty, and the others nothing.
func penalized(t *testing.T, r *mesh.Rank, c Choice) (step func()) {
	c.Bias, c.Repetition, c.Frequency = Offsets(map[int]float64{5: 1}), 2, 1
	j, d := NewJob(t.Context(), Request{Prompt: []int{1}, Limit: 9, Choice: c}), NewDrawer(r, 8)
	j.ids = []int{1, 2, 3}
	logits := tensor.FromSlice(r, make([]float32, 8*2000), tensor.Shape{8, 2000}, tensor.Shard(mesh.Axis0, 1))
	draws, drawn := make([]Draw, 8), []Drawn(nil)
	return func() {
		d.Set(j.draws(draws[:7], nil, 1))
		d.Replay(logits)
		drawn = ranktest.Must(d.Read(drawn[:0]))
	}
}

func TestAReplayedDrawAllocatesNothing(t *testing.T) {
	anyText := grammar.NewVocabulary(slices.Repeat([][]byte{{'a'}}, 2000), []int{0}).Start(grammar.FreeText())
	require.NoError(t, ranktest.Run(t, mesh.Config{}, func(r *mesh.Rank) {
		allocations := testing.AllocsPerRun(20, penalized(t, r, Choice{Temperature: 1, MinP: 0.1, Grammar: anyText}))
		ranktest.Check(allocations == 0, "a step made %v allocations", allocations)
	}))
}

func TestEditsNeitherCopyNorMoveTheLogits(t *testing.T) {
	m, err := mesh.Open(t.Context(), mesh.Config{Shape: mesh.Shape{2}, Trace: true})
	require.NoError(t, err)
	defer m.Close()
	require.NoError(t, m.Do(t.Context(), func(r *mesh.Rank) error { penalized(t, r, Choice{})(); return nil }))
	var trace bytes.Buffer
	require.NoError(t, m.WriteTrace(t.Context(), &trace))
	require.Contains(t, trace.String(), `"adjust"`)
	for _, op := range []string{`"copy"`, "all-to-all", "all-gather"} {
		require.NotContains(t, trace.String(), op)
	}
}
