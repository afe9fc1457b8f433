package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// MaxTop is the most alternatives that a [Likelihood] can have.
const MaxTop = 20

// A meter finds the log-probabilities of a step. The vocabulary is never gathered: for a row,
// each shard of it gives its log-sum-exp, the token's logit if it has that, and its likeliest
// tokens, and rank 0 joins them.
type meter struct {
	// For each line that is measured: its row, and then its token or −1 for the one that is drawn.
	lines  *tensor.Tensor
	values []int32
	read   []float32
}

// set returns how many lines are measured, which takes few values as each needs a graph, and
// whether any draw wants alternatives. With as many lines as rows, each is its own row.
func (m *meter) set(r *mesh.Rank, draws []Draw, rows int) (lines int, top bool) {
	wanted := 0
	for i := range draws {
		if draws[i].Measures {
			wanted, top = wanted+1, top || draws[i].Top > 0
		}
	}
	if wanted == 0 {
		return 0, false
	}
	if m.lines == nil {
		m.lines, m.values = tensor.Zeros(r, dtype.I32, tensor.Shape{2, rows}), make([]int32, 2*rows)
	}
	for lines = 1; lines < wanted; {
		lines *= 4
	}
	lines = min(lines, rows)
	clear(m.values)
	line := 0
	for row := range rows {
		measures := row < len(draws) && draws[row].Measures
		if !measures && lines < rows {
			continue
		}
		if m.values[line], m.values[rows+line] = int32(row), -1; measures && draws[row].given {
			m.values[rows+line] = int32(draws[row].target)
		}
		line++
	}
	core.Inside(m.lines).Upload(0, bytesOf(m.values))
	return lines, top
}

func (m *meter) list(which, lines int) *tensor.Tensor {
	return tensor.Reshape(tensor.Slice(tensor.Slice(m.lines, 0, which, which+1), 1, 0, lines), tensor.Shape{lines})
}

// keep returns the lines of some summed logits, in a copy if those are about to change. In
// exact mode the ranks deal out whole lines, whose sums do not depend on the mesh.
func (m *meter) keep(logits *tensor.Tensor, lines int, changing bool) *core.Tensor {
	if lines < logits.Shape()[0] || changing {
		logits = pickRows(logits, m.list(0, lines))
	}
	return summed(logits, core.Inside(logits).Rank.Exact)
}

// pickRows copies some rows of summed logits, and keeps only the shards of the vocabulary.
func pickRows(logits, rows *tensor.Tensor) *tensor.Tensor {
	layout := core.Inside(logits).Layout
	if axis, sharded := layout.Splitting(0); sharded {
		logits = ccl.Redistribute(logits, core.Placements[tensor.Placement](layout.With(axis, core.AxisPlacement{}))...)
	}
	return tensor.Gather(logits, 0, rows)
}

// A measurement is replicated, and has a record for each line and shard: the log-sum-exp, the
// token's logit, and then the top logits and their columns.
type measurement struct {
	records *tensor.Tensor
	shards  []core.Range
	top     int
}

// measure takes what keep returned, and what was drawn from every row.
func (m *meter) measure(x *core.Tensor, drawn *tensor.Tensor, top bool) measurement {
	lines, result, layout := x.Shape[0], measurement{shards: []core.Range{{End: x.Shape[1]}}}, x.Layout
	if top {
		result.top = MaxTop
	}
	width := 2 + 2*result.top
	if axis, sharded := layout.Splitting(1); sharded {
		result.shards = layout[axis].Ranges
		layout = layout.With(axis, core.Split(1, width*len(result.shards), width, len(result.shards)))
	}
	given := m.list(1, lines)
	ids := tensor.Where(tensor.Clamp(tensor.AddScalar(given, 1), 0, 1), given, tensor.Gather(drawnIDs(drawn), 0, m.list(0, lines)))
	own := measureShard(x, tensor.Slice(ids, 0, x.Held(0).Start, x.Held(0).End), result.top)
	result.records = ccl.Redistribute(core.Handle[tensor.Tensor](core.Inside(own).View("scoring", []int{lines, width * len(result.shards)}, layout)))
	return result
}

// measureShard returns this rank's records, as a tensor that is its alone.
func measureShard(x *core.Tensor, ids *tensor.Tensor, top int) *tensor.Tensor {
	held := x.Held(1)
	shard := tensor.Cast(core.Handle[tensor.Tensor](x.View("scoring", x.Local, core.Layout{})), dtype.F32)
	total := tensor.Unsqueeze(tensor.LogSumExp(shard, 1), 1)
	parts, k := []*tensor.Tensor{total}, min(top, held.Len())
	if held.Len() > 0 {
		columns := tensor.AddScalar(tensor.Clamp(ids, float64(held.Start), float64(held.End-1)), -float32(held.Start))
		parts = append(parts, tensor.Gather(shard, 1, tensor.Unsqueeze(columns, 1)))
	}
	if k > 0 {
		logits, columns := tensor.TopK(shard, k)
		parts = append(parts, logits, tensor.Cast(columns, dtype.F32))
	}
	// Nothing reads the rest of the record of a shard that has too few columns.
	unused := 2*(top-k) + 1 - min(held.Len(), 1)
	return tensor.Concat(1, append(parts, slices.Repeat([]*tensor.Tensor{total}, unused)...)...)
}

// drawnIDs is the int32 token of each of some replicated [device.Scored].
func drawnIDs(drawn *tensor.Tensor) *tensor.Tensor {
	low := tensor.Slice(core.Handle[tensor.Tensor](core.Apply("sampling", halves{}, core.Inside(drawn))), 1, 0, 1)
	return tensor.Reshape(tensor.Neg(tensor.AddScalar(low, 1)), drawn.Shape())
}

// halves is the primitive that views each int64 of a vector as two int32s, the low one first.
type halves struct{}

func (halves) Accepts(int) core.Form { return core.Integers }

func (halves) Infer(s *core.Signature) {
	s.View(0, core.Spec{Type: dtype.I32, Shape: []int{s.In[0].Shape[0], 2}})
}

func (halves) Emit(*core.Emitter) {}

// deliver gives each draw that was measured its likelihood, on rank 0.
func (m *meter) deliver(result measurement, draws []Draw, drawn []Drawn) error {
	records := core.Inside(result.records)
	m.read = slices.Grow(m.read[:0], records.Count())[:records.Count()]
	if err := records.Download(core.Bytes(m.read), 0); err != nil {
		return err
	}
	line := 0
	for row := range draws {
		d, id := &draws[row], drawn[row].ID()
		if !d.Measures {
			continue
		}
		if records.Shape[0] == len(m.values)/2 {
			line = row
		}
		if d.given {
			id = d.target
		}
		l := result.join(m.read[line*records.Shape[1]:], id, d.Top)
		if line++; d.scored == nil {
			drawn[row].Likelihood = new(l)
		} else if d.scored.LogProbs[d.place] = l.LogProb; d.Top > 0 {
			d.scored.Likeliest[d.place] = l.Top
		}
	}
	return nil
}

// join makes one line's records a likelihood. Alternatives that cannot occur are left out.
func (m measurement) join(records []float32, id, top int) (l Likelihood) {
	width := 2 + 2*m.top
	largest, logit, sum := math.Inf(-1), float32(0), 0.0
	for i, shard := range m.shards {
		record := records[i*width:]
		if largest = max(largest, float64(record[0])); shard.Start <= id && id < shard.End {
			logit = record[1]
		}
		k := min(m.top, shard.Len())
		for n, logit := range record[2:][:min(k, top)] {
			if !math.IsInf(float64(logit), -1) {
				l.Top = append(l.Top, Candidate{shard.Start + int(record[2+k+n]), logit})
			}
		}
	}
	for i := range m.shards {
		sum += math.Exp(float64(records[i*width]) - largest)
	}
	normalize := func(logit float32) float32 { return float32(float64(logit) - largest - math.Log(sum)) }
	slices.SortFunc(l.Top, func(a, b Candidate) int { return cmp.Or(cmp.Compare(b.LogProb, a.LogProb), a.ID-b.ID) })
	l.LogProb, l.Top = normalize(logit), l.Top[:min(len(l.Top), top)]
	for i := range l.Top {
		l.Top[i].LogProb = normalize(l.Top[i].LogProb)
	}
	return l
}
