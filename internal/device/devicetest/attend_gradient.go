package devicetest

import (
	"cmp"
	"fmt"
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// attended is the reference for an AttendGradient: its inputs, and the gradients so far.
type attended struct {
	op                            *device.AttendGradient
	q, k, v, dOut, dLogSum, sinks []float64
	out, logSum                   []float64
	dq, dk, dv, dSinks            []estimate
}

// query runs one head of one token forwards, which gives the op its Out and LogSumExp, and then
// backwards. Its sequence is the tokens from start up to end.
//
// Each term is allowed its own rounding to the type, and float32's errors in all that led to it.
func (a *attended) query(token, head, start, end int) {
	op, i := a.op, token*a.op.Heads+head
	q, dOut, out := rowOf(a.q, op.KeyWidth, i), rowOf(a.dOut, op.ValueWidth, i), rowOf(a.out, op.ValueWidth, i)
	scale, limit := float64(op.Scale), float64(op.SoftCap)
	type seen struct {
		row          int
		score, slope float64
	}
	var keys []seen
	top, sum := math.Inf(-1), 0.0
	for at := start; at < end; at++ {
		if (at <= token || op.NonCausal) && (op.Window == 0 || max(at-token, token-at) < op.Window) {
			key := seen{row: at*op.KVHeads + (op.Phase+head)/op.Group, slope: 1}
			if key.score = scale * dot(q, rowOf(a.k, op.KeyWidth, key.row)); limit != 0 {
				t := math.Tanh(key.score / limit)
				key.score, key.slope = limit*t, 1-t*t
			}
			keys, top = append(keys, key), max(top, key.score)
		}
	}
	for _, key := range keys {
		sum += math.Exp(key.score - top)
	}
	a.logSum[i] = single(top + math.Log(sum))
	if a.sinks != nil {
		sum += math.Exp(a.sinks[head] - top)
	}
	base := top + math.Log(sum)
	for _, key := range keys {
		p := math.Exp(key.score - base)
		for d, v := range rowOf(a.v, op.ValueWidth, key.row) {
			out[d] += p * v
		}
	}
	for d := range out {
		out[d] = round(op.Type, out[d])
	}

	const few = 8 * epsilon32
	delta, deltaSize := dot(dOut, out), length(dOut)*length(out)
	if a.sinks != nil {
		p := math.Exp(a.sinks[head] - base)
		a.dSinks[i] = estimate{-p * delta, p*few*deltaSize*(2+math.Abs(base)+math.Abs(a.sinks[head])) + 0x1p-120}
	}
	if a.dLogSum != nil {
		delta, deltaSize = delta-a.dLogSum[i], deltaSize+math.Abs(a.dLogSum[i])
	}
	underflow := 0x1p-110
	if op.Type == dtype.F16 {
		underflow = 0x1p-24
	}
	add := func(sums []estimate, factor, slack float64, x []float64) {
		for d, v := range x {
			sums[d].value += factor * v
			sums[d].slack += (slack + roundoff[op.Type]*math.Abs(factor)) * math.Abs(v)
		}
	}
	for _, key := range keys {
		k, v := rowOf(a.k, op.KeyWidth, key.row), rowOf(a.v, op.ValueWidth, key.row)
		p, dp := math.Exp(key.score-base), dot(dOut, v)-delta
		relative := few * (2 + math.Sqrt(float64((end-start)*op.Group)) + math.Abs(scale)*length(q)*length(k) + math.Abs(base))
		ds, slack := scale*p*dp*key.slope, math.Abs(scale)*(p*(relative*math.Abs(dp)+few*(length(dOut)*length(v)+deltaSize))+underflow)
		add(rowOf(a.dq, op.KeyWidth, i), ds, slack, k)
		add(rowOf(a.dk, op.KeyWidth, key.row), ds, slack, q)
		add(rowOf(a.dv, op.ValueWidth, key.row), p, p*relative+underflow, dOut)
	}
}

// checkAttendGradient gives the op Sinks, or a DLogSumExp, if those are not zero.
func (s *suite) checkAttendGradient(op device.AttendGradient, lengths []int) {
	var spans []span
	for sequence, n := range lengths {
		spans = append(spans, span{sequence, n})
	}
	sequences, positions := s.nextBatch(&paging{lengths: map[int]int{}}, &op.Batch, spans)
	op.Scale = cmp.Or(op.Scale, float32(1/math.Sqrt(float64(op.KeyWidth))))
	queries, keys := len(sequences)*op.Heads, len(sequences)*op.KVHeads
	draw := func(name string, t dtype.Type, n int, at *device.Ptr) []float64 {
		values := s.normal(t, n, 0, 1)
		*at = s.input(name, t, values).ptr
		return values
	}
	a := attended{
		op: &op, q: draw("Q", op.Type, queries*op.KeyWidth, &op.Q), dOut: draw("DOut", op.Type, queries*op.ValueWidth, &op.DOut),
		k: draw("K", op.Type, keys*op.KeyWidth, &op.K), v: draw("V", op.Type, keys*op.ValueWidth, &op.V),
		out: make([]float64, queries*op.ValueWidth), logSum: make([]float64, queries), dSinks: make([]estimate, queries),
	}
	a.dq, a.dk, a.dv = make([]estimate, len(a.q)), make([]estimate, len(a.k)), make([]estimate, len(a.v))
	dq, dk, dv := s.output("DQ", op.Type, len(a.q)), s.output("DK", op.Type, len(a.k)), s.output("DV", op.Type, len(a.v))
	dSinks := s.output("DSinks", dtype.F32, queries)
	if op.Sinks != 0 {
		a.sinks, op.DSinks = draw("Sinks", dtype.F32, op.Heads, &op.Sinks), dSinks.ptr
	}
	if op.DLogSumExp != 0 {
		a.dLogSum = draw("DLogSumExp", dtype.F32, queries, &op.DLogSumExp)
	}
	for i := range queries {
		token := i / op.Heads
		start := token - positions[token]
		a.query(token, i%op.Heads, start, start+lengths[sequences[token]])
	}
	op.Out, op.LogSumExp = s.input("Out", op.Type, a.out).ptr, s.input("LogSumExp", dtype.F32, a.logSum).ptr
	op.DQ, op.DK, op.DV, op.Scratch = dq.ptr, dk.ptr, dv.ptr, s.output("Scratch", dtype.F32, 2*queries).ptr
	s.run(&op)
	s.near(dq, op.Heads*op.KeyWidth, a.dq)
	s.near(dk, op.KVHeads*op.KeyWidth, a.dk)
	if s.near(dv, op.KVHeads*op.ValueWidth, a.dv); op.Sinks != 0 {
		s.near(dSinks, op.Heads, a.dSinks)
	}
	first := s.readBytes(dk)
	s.run(&op)
	s.identical(dk, op.KVHeads*op.KeyWidth, first)
}

func testAttendGradient(s *suite) {
	type gradient = device.AttendGradient
	const given = 1
	short, long := []int{41, 1, 32, 2}, []int{3, 165}
	check := func(name string, op gradient, lengths []int, aligned bool) {
		s.try(fmt.Sprintf("%v keys of %d and values of %d, %s", op.Type, op.KeyWidth, op.ValueWidth, name), func() {
			s.aligned = aligned
			s.checkAttendGradient(op, lengths)
		})
	}
	for _, t := range floats {
		// A back end is likely to have its own kernel for the usual widths, if the arrays are aligned.
		for _, w := range [][2]int{{1, 1}, {7, 45}, {40, device.MaxWidth}, {576, 512}, {64, 64}, {96, 160}, {128, 128}, {192, 128}, {256, 256}} {
			check("causal", gradient{Type: t, Heads: 2, Group: 2, KVHeads: 1, KeyWidth: w[0], ValueWidth: w[1]}, []int{2, min(70, 70*256/w[1])}, true)
		}
		check("unaligned", gradient{Type: t, Heads: 2, Group: 1, KVHeads: 2, KeyWidth: 32, ValueWidth: 32}, short, false)
		for _, width := range []int{12, 32} {
			for _, c := range []struct {
				name    string
				op      gradient
				lengths []int
			}{
				{"no heads", gradient{Group: 1}, short},
				{"no tokens", gradient{Heads: 1, Group: 1, KVHeads: 1}, nil},
				{"no queries", gradient{Group: 2, KVHeads: 1}, short},
				{"unused KV heads", gradient{Heads: 3, Group: 2, Phase: 3, KVHeads: 4}, short},
				{"several tiles", gradient{Heads: 2, Group: 2, KVHeads: 1}, long},
				{"soft cap and window", gradient{Heads: 2, Group: 2, KVHeads: 1, SoftCap: 1.5, Window: 7}, long},
				{"a wide window", gradient{Heads: 1, Group: 1, KVHeads: 1, Window: 100}, long},
				{"a window of one", gradient{Heads: 1, Group: 1, KVHeads: 1, Window: 1, DLogSumExp: given}, short},
				{"scores past exp's range", gradient{Heads: 2, Group: 2, KVHeads: 1, Scale: 10}, short},
				{"a negative scale", gradient{Heads: 1, Group: 1, KVHeads: 1, Scale: -0.3}, short},
				{"sinks", gradient{Heads: 3, Group: 2, Phase: 1, KVHeads: 2, Sinks: given}, short},
				{"the log-sum-exp's gradient", gradient{Heads: 2, Group: 1, KVHeads: 2, DLogSumExp: given}, short},
				{"not causal", gradient{Heads: 1, Group: 1, KVHeads: 1, NonCausal: true}, long},
				{"a window both ways", gradient{Heads: 1, Group: 1, KVHeads: 1, NonCausal: true, Window: 37}, long},
				{"the largest window", gradient{Heads: 1, Group: 1, KVHeads: 1, NonCausal: true, Window: math.MaxInt}, short},
			} {
				c.op.Type, c.op.KeyWidth, c.op.ValueWidth = t, width, width
				check(c.name, c.op, c.lengths, true)
			}
		}
	}
}
