package cpu

import (
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// attention is a running [device.Attention].
//
// A context is cut into segments at fixed positions. A query's softmax over one
// segment is a partial, which owes nothing to any other segment or query, and
// its partials are merged from first to last. So the bits are the same whether
// a thread takes many queries through all their segments, as in prefill, or
// the segments of one query go to different threads, as in decode.
type attention struct {
	workers *workers
	op      device.Attention
	phase   func(*attention, *attentionScratch)

	sequences, positions []int32
	queries              []float32 // see query
	cohorts              []cohort
	angles               angles
	width                int // HeadDim, in whole panels

	// If the segments are spread over threads, each cohort and KV head has
	// room here for the partials of so many.
	spread   partials
	segments int
	reach    int // the most segments that a cohort sees now
	maxRows  int // of a cohort, for one KV head
	shares   shares

	scratch []attentionScratch // for each thread
}

type attentionScratch struct {
	thread      int
	itinerary   itinerary
	scores      []float32
	total, part partials

	head  [device.MaxHeadDim]float32
	codes [4 * device.MaxHeadDim]byte
}

// A cohort is consecutive tokens of a run, within one page. Their queries share
// each read of a key or a value.
type cohort struct {
	token, tokens      int
	sequence, position int
}

const (
	segmentTokens = 8 * pageTokens
	// cohortRows is the number of queries that a cohort aims for.
	cohortRows = 96
)

func (d *Device) runAttention(op *device.Attention) {
	batch := &op.Batch
	if batch.Tokens == 0 || op.KVHeads == 0 || op.HeadDim == 0 {
		return
	}
	a := &d.attention
	a.workers, a.op = d.workers, *op
	a.sequences, a.positions = view[int32](batch.Sequences, batch.Tokens), view[int32](batch.Positions, batch.Tokens)
	a.width = roundUp(op.HeadDim, simd.Panel)

	group, tokens := min(op.Group, op.Heads), pageTokens
	for tokens > 1 && tokens*group > cohortRows {
		tokens /= 2
	}
	a.maxRows = min(tokens, batch.MaxRun) * group
	a.reserve(group, tokens)
	a.angles.prepare(op)
	seen := a.formCohorts(tokens)
	a.do(a.workers.worth(batch.Tokens, pageTokens), (*attention).store)

	threads := a.workers.worth(seen*op.Heads*op.HeadDim, 16<<10)
	if a.segments == 0 || threads == 1 {
		a.do(threads, (*attention).attendWhole)
		return
	}
	a.shares.deal(a.gazes()*a.reach, threads, a.workers.threads)
	a.do(threads, (*attention).attendSpread)
	a.do(a.workers.worth(batch.Tokens*op.Heads*a.reach, 256), (*attention).mergeSpread)
}

// reserve sizes the scratch space by the op's bounds and not by what its batch
// holds now, so that a replay never allocates.
func (a *attention) reserve(group, cohortTokens int) {
	op := &a.op
	grow(&a.queries, op.KVHeads*op.Batch.Tokens*group*op.HeadDim)
	// Only the first and the last cohort of a run can be short.
	cohorts := min(op.Batch.Tokens, op.Batch.Tokens/cohortTokens+2*op.Batch.Runs)
	grow(&a.cohorts, cohorts)
	a.scratch = grow(&a.scratch, a.workers.threads)
	for i := range a.scratch {
		s := &a.scratch[i]
		s.thread = i
		grow(&s.scores, a.maxRows*scoreStride+simd.Panel)
		s.total.reserve(a.maxRows, a.width)
		s.part.reserve(a.maxRows, a.width)
	}
	a.segments = 0
	a.shares.deal(0, 1, a.workers.threads)
	if a.workers.threads > 1 && op.Batch.Tokens*op.KVHeads < 8*a.workers.threads {
		a.segments = piecesOf(op.Batch.MaxContext, segmentTokens)
		a.spread.reserve(cohorts*op.KVHeads*a.segments*a.maxRows, a.width)
	}
}

// formCohorts cuts the runs at multiples of so many positions, and clears the
// output of padding. It returns the number of positions seen by all tokens.
func (a *attention) formCohorts(tokens int) (seen int) {
	op := &a.op
	starts := view[int32](op.Batch.Starts, op.Batch.Runs+1)
	a.cohorts, a.reach = a.cohorts[:0], 0
	for run := range op.Batch.Runs {
		for token, end := int(starts[run]), int(starts[run+1]); token < end; {
			c := cohort{token, end - token, int(a.sequences[token]), int(a.positions[token])}
			if c.sequence < 0 {
				bytes := op.Heads * op.HeadDim * op.Type.Size()
				clear(view[byte](op.Dst.Add(token*bytes), c.tokens*bytes))
				break
			}
			c.tokens = min(c.tokens, tokens-c.position%tokens)
			a.cohorts = append(a.cohorts, c)
			first, last := a.segmentsOf(c)
			a.reach = max(a.reach, last-first+1)
			seen += c.tokens * (c.position + 1 - a.horizon(c.position))
			token += c.tokens
		}
	}
	return seen
}

func (a *attention) do(threads int, phase func(*attention, *attentionScratch)) {
	a.phase = phase
	a.workers.do(threads, a)
}

func (a *attention) run(thread int) { a.phase(a, &a.scratch[thread]) }

// horizon is the first position that a query sees.
func (a *attention) horizon(position int) int {
	if a.op.Window == 0 {
		return 0
	}
	return max(0, position+1-a.op.Window)
}

func (a *attention) segmentsOf(c cohort) (first, last int) {
	return a.horizon(c.position) / segmentTokens, c.position / segmentTokens
}

// groupOf is the query heads that use a KV head.
func (a *attention) groupOf(kvHead int) (first, heads int) {
	op := &a.op
	first = max(0, kvHead*op.Group-op.Phase)
	return first, max(0, min(op.Heads, (kvHead+1)*op.Group-op.Phase)-first)
}

// query is a.queries from one query on. They are in order of KV head, token and
// query head, so a cohort's are the rows of one matrix.
func (a *attention) query(token, head int) []float32 {
	op := &a.op
	first, heads := a.groupOf((op.Phase + head) / op.Group)
	return a.queries[(first*op.Batch.Tokens+token*heads+head-first)*op.HeadDim:]
}

// A gaze is the queries of one cohort that use one KV head: a row for each
// token and query head.
type gaze struct {
	cohort
	kvHead, head, heads int
}

func (g *gaze) rows() int { return g.tokens * g.heads }

// gazeAt numbers the gazes so that neighbours read the same keys, and so that
// a run's shortest come last, where they even out the threads.
func (a *attention) gazeAt(i int) gaze {
	g := gaze{cohort: a.cohorts[len(a.cohorts)-1-i%len(a.cohorts)], kvHead: i / len(a.cohorts)}
	g.head, g.heads = a.groupOf(g.kvHead)
	return g
}

func (a *attention) gazes() int { return len(a.cohorts) * a.op.KVHeads }

func (a *attention) attendWhole(s *attentionScratch) {
	for i := a.workers.claim(); i < a.gazes(); i = a.workers.claim() {
		g := a.gazeAt(i)
		first, last := a.segmentsOf(g.cohort)
		a.attend(s, a.legOf(&g, first), a.legOf(&g, first+1), s.total)
		for segment := first + 1; segment <= last; segment++ {
			a.attend(s, a.legOf(&g, segment), a.legOf(&g, segment+1), s.part)
			s.total.merge(s.part, g.rows())
		}
		a.finish(&g, s.total)
	}
}

// spreadAt is where a gaze keeps the partials of its nth segment.
func (a *attention) spreadAt(gaze, n int) partials {
	return a.spread.from((gaze*a.segments + n) * a.maxRows)
}

// spreadLeg is a unit of the spread work, which may be empty. It sets g.
func (a *attention) spreadLeg(unit int, g *gaze) leg {
	*g = a.gazeAt(unit % a.gazes())
	first, _ := a.segmentsOf(g.cohort)
	return a.legOf(g, first+unit/a.gazes())
}

func (a *attention) attendSpread(s *attentionScratch) {
	var g, next gaze
	for unit := a.shares.take(s.thread); unit >= 0; unit = a.shares.take(s.thread) {
		if now := a.spreadLeg(unit, &g); now.first <= g.position {
			a.attend(s, now, a.spreadLeg(unit+1, &next), a.spreadAt(unit%a.gazes(), unit/a.gazes()))
		}
	}
}

func (a *attention) mergeSpread(*attentionScratch) {
	for i := a.workers.claim(); i < a.gazes(); i = a.workers.claim() {
		g, total := a.gazeAt(i), a.spreadAt(i, 0)
		first, last := a.segmentsOf(g.cohort)
		for n := 1; first+n <= last; n++ {
			total.merge(a.spreadAt(i, n), g.rows())
		}
		a.finish(&g, total)
	}
}

func (a *attention) finish(g *gaze, total partials) {
	op := &a.op
	for r := range g.rows() {
		out := total.row(r)[:op.HeadDim]
		simd.Divide(out, out, total.weights[r].sum)
		narrowTo(op.Dst, ((g.token+r/g.heads)*op.Heads+g.head+r%g.heads)*op.HeadDim, out, op.Type)
	}
}
