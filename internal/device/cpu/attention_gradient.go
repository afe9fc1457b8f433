package cpu

import (
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// attendGradient is the task that runs a [device.AttendGradient].
//
// A thread owns a tile of queries or of keys, and takes it past all those of the other kind that
// it meets. So no two threads add to one sum. The two cases are each other's transposes: Q and
// DOut are to a query what K and V are to a key.
type attendGradient struct {
	workers *workers
	op      device.AttendGradient
	phase   func(*attendGradient, *gradientScratch)

	// For each head and token: the log of the softmax's denominator, with any sink, and
	// the weighted mean of the weights' gradients.
	bases, deltas []float32
	tiles         []tokenTile
	scratch       []gradientScratch // for each thread
}

const (
	ownedRows = 96
	metRows   = 4 * simd.Panel
	// metStride, like a floatRows' stride, is no power of two, so that rows spread over the cache's sets.
	metStride = metRows + 16
)

var noScores [metRows]float32

// gradientScratch has its pairs in the order of a key's width and a value's.
type gradientScratch struct {
	owned, met, sums [2]floatRows
	weights, slopes  []float32 // ownedRows × metStride. The slopes are the scores' gradients.
	panel            []byte
	row              [2][device.MaxWidth]float32
}

// floatRows is a matrix with room for whole panels. Columns past its width hold anything.
type floatRows struct {
	memory, values []float32
	width, stride  int
}

func (m *floatRows) reserve(rows, width int) {
	m.width, m.stride = width, roundUp(width, simd.Panel)+16
	m.values = growAligned(&m.memory, rows*m.stride)
}

func (m *floatRows) row(r int) []float32 { return m.values[r*m.stride:][:m.width] }

func (m *floatRows) bytes(row, column int) []byte {
	from := m.values[row*m.stride+column:]
	return view[byte](addressOf(from), 4*len(from))
}

func (d *Device) runAttendGradient(op *device.AttendGradient) {
	a, b := &d.attendGradient, &op.Batch
	if b.Tokens == 0 || op.KVHeads == 0 {
		return
	}
	a.workers, a.op = d.workers, *op
	queries := op.Heads * b.Tokens
	a.bases, a.deltas = view[float32](op.Scratch, queries), view[float32](op.Scratch.Add(4*queries), queries)
	a.tiles = grow(&a.tiles, b.Tokens/ownedRows+b.Runs)[:0]
	starts := view[int32](b.Starts, b.Runs+1)
	for run := range b.Runs {
		start, length := int(starts[run]), int(starts[run+1]-starts[run])
		for position := 0; position < length; position += ownedRows {
			a.tiles = append(a.tiles, tokenTile{token: start + position, tokens: min(ownedRows, length-position), position: position, length: length})
		}
	}
	a.scratch = grow(&a.scratch, d.workers.threads)
	for i := range a.scratch {
		s := &a.scratch[i]
		for j, width := range [...]int{op.KeyWidth, op.ValueWidth} {
			s.owned[j].reserve(ownedRows, width)
			s.sums[j].reserve(ownedRows, width)
			s.met[j].reserve(metRows, width)
		}
		s.weights, s.slopes = grow(&s.weights, ownedRows*metStride), grow(&s.slopes, ownedRows*metStride)
		growAligned(&s.panel, 4*simd.Panel*max(op.KeyWidth, op.ValueWidth))
	}
	a.phase = (*attendGradient).summarize
	d.workers.do(d.workers.worth(b.Tokens, pageTokens), a)
	a.phase = (*attendGradient).takeTiles
	d.workers.do(d.workers.worth(queries*b.MaxRun*op.KeyWidth, 16<<10), a)
}

func (a *attendGradient) run(thread int) { a.phase(a, &a.scratch[thread]) }

// summarize fills in the bases and the deltas, and the sinks' gradient.
func (a *attendGradient) summarize(s *gradientScratch) {
	op, tokens, width := &a.op, a.op.Batch.Tokens, a.op.ValueWidth
	at := func(array device.Ptr, i int) *float32 { return &view[float32](array.Add(4*i), 1)[0] }
	for first, end := a.workers.claimTokens(tokens); first < end; first, end = a.workers.claimTokens(tokens) {
		for i := first * op.Heads; i < end*op.Heads; i++ {
			products := s.row[0][:width]
			simd.Mul(products, readFloats(products, op.Out, i*width, op.Type), readFloats(s.row[1][:width], op.DOut, i*width, op.Type))
			base, delta := float64(*at(op.LogSumExp, i)), simd.Sum(products)
			if op.Sinks != 0 {
				sink := float64(*at(op.Sinks, i%op.Heads))
				base = max(base, sink) + math.Log1p(math.Exp(-math.Abs(base-sink)))
				*at(op.DSinks, i) = float32(-delta * math.Exp(sink-base))
			}
			if op.DLogSumExp != 0 {
				delta -= float64(*at(op.DLogSumExp, i))
			}
			to := i%op.Heads*tokens + i/op.Heads
			a.bases[to], a.deltas[to] = float32(base), float32(delta)
		}
	}
}

// side is the queries or the keys.
type side struct {
	keys          bool
	heads         int
	arrays        [2]device.Ptr
	gradients     []device.Ptr
	before, after int // how far from its own position one meets the other side
}

// takeTiles starts with the longest: the first keys, and the last queries.
func (a *attendGradient) takeTiles(s *gradientScratch) {
	op, tiles := &a.op, len(a.tiles)
	behind, ahead := op.Reach()
	queries := side{false, op.Heads, [...]device.Ptr{op.Q, op.DOut}, []device.Ptr{op.DQ}, behind, ahead}
	keys := side{true, op.KVHeads, [...]device.Ptr{op.K, op.V}, []device.Ptr{op.DK, op.DV}, ahead, behind}
	for i := a.workers.claim(); i < tiles*(op.KVHeads+op.Heads); i = a.workers.claim() {
		if head := i / tiles; head < op.KVHeads {
			first := head*op.Group - op.Phase
			a.take(s, &keys, &queries, &a.tiles[i%tiles], head, max(first, 0), min(first+op.Group, op.Heads))
		} else {
			head -= op.KVHeads
			first := (op.Phase + head) / op.Group
			a.take(s, &queries, &keys, &a.tiles[tiles-1-i%tiles], head, first, first+1)
		}
	}
}

// take finds the gradients of one head of a tile, which meets some heads of the other side.
func (a *attendGradient) take(s *gradientScratch, own, other *side, t *tokenTile, head, firstMet, endMet int) {
	op, start := &a.op, t.token-t.position
	a.load(&s.owned, own, t.token, t.tokens, head)
	for r := range t.tokens {
		simd.Scale(s.owned[0].row(r), s.owned[0].row(r), op.Scale)
	}
	for i := range own.gradients {
		clear(s.sums[i].values[:t.tokens*s.sums[i].stride])
	}
	end := min(t.position+t.tokens+own.after, t.length)
	for met := firstMet; met < endMet; met++ {
		for first := max(t.position-own.before, 0); first < end; first += metRows {
			n := min(metRows, end-first)
			a.load(&s.met, other, start+first, n, met)
			s.dots(s.weights, 0, t.tokens, n)
			s.dots(s.slopes, 1, t.tokens, n)
			for r := range t.tokens {
				from := min(max(t.position+r-own.before-first, 0), n)
				to := max(min(t.position+r+own.after+1-first, n), from)
				weights, slopes := s.weights[r*metStride:][:n], s.slopes[r*metStride:][:n]
				query := head*op.Batch.Tokens + t.token + r
				if own.keys {
					query = met*op.Batch.Tokens + start + first + from
				}
				a.weigh(s, weights[from:to], slopes[from:to], query, own.keys)
				clear(weights[:from])
				clear(weights[to:])
				clear(slopes[:from])
				clear(slopes[to:])
			}
			if s.accumulate(0, s.slopes, t.tokens, n); own.keys {
				s.accumulate(1, s.weights, t.tokens, n)
			}
		}
	}
	for r := range t.tokens {
		simd.Scale(s.sums[0].row(r), s.sums[0].row(r), op.Scale)
		for i, dst := range own.gradients {
			narrowTo(dst, ((t.token+r)*own.heads+head)*s.sums[i].width, s.sums[i].row(r), op.Type)
		}
	}
}

func (a *attendGradient) load(dst *[2]floatRows, of *side, token, tokens, head int) {
	for i, array := range of.arrays {
		for r := range tokens {
			widenFrom(dst[i].row(r), array, ((token+r)*of.heads+head)*dst[i].width, a.op.Type)
		}
	}
}

// dots multiplies each owned row of one pair by each that is met.
func (s *gradientScratch) dots(dst []float32, pair, owned, met int) {
	x, w := &s.owned[pair], &s.met[pair]
	panel := growAligned(&s.panel, 4*simd.Panel*w.width)
	p := simd.Product{X: x.values, XStride: x.stride, Rows: owned, Depth: x.width, W: panel, WStride: simd.Panel, Type: dtype.F32, DstStride: metStride}
	for first := 0; first < met; first += simd.Panel {
		simd.Transpose(panel, w.bytes(first, 0), 4, simd.Panel, w.width, w.stride)
		p.Dst = dst[first:]
		p.Run()
	}
}

// accumulate adds the met rows of one pair, times their factors, to the sums.
func (s *gradientScratch) accumulate(pair int, factors []float32, owned, met int) {
	sums, w := &s.sums[pair], &s.met[pair]
	p := simd.Product{X: factors, XStride: metStride, Rows: owned, Depth: met, WStride: w.stride, Type: dtype.F32, DstStride: sums.stride, StartStride: sums.stride}
	for column := 0; column < w.width; column += simd.Panel {
		p.W, p.Dst, p.Start = w.bytes(0, column), sums.values[column:], sums.values[column:]
		p.Run()
	}
}

// weigh turns scores into weights, and the weights' gradients into the scores'. They are
// those of one query or, across, of one each from that query on.
func (a *attendGradient) weigh(s *gradientScratch, scores, slopes []float32, query int, across bool) {
	if len(scores) == 0 {
		return
	}
	subtract := func(x, perQuery []float32) {
		if across {
			simd.Sub(x, x, perQuery[query:][:len(x)])
		} else {
			simd.Shift(x, x, -perQuery[query])
		}
	}
	subtract(slopes, a.deltas)
	if limit := a.op.SoftCap; limit != 0 {
		lost := s.row[0][:len(scores)] // tanh′ is 1 − tanh²
		simd.Divide(scores, scores, limit)
		simd.Tanh(scores, scores)
		simd.Mul(lost, scores, scores)
		simd.Mul(lost, lost, slopes)
		simd.Sub(slopes, slopes, lost)
		simd.Scale(scores, scores, limit)
	}
	subtract(scores, a.bases)
	simd.Min(scores, scores, noScores[:len(scores)]) // rounding may leave one above its base
	simd.Exp(scores, scores, 0)
	simd.Mul(slopes, slopes, scores)
}
