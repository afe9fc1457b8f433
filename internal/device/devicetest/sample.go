package devicetest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// likeliestFirst is the columns that a row keeps, by a full sort. The share of top-p
// is multiplied by stretch, to find the columns that rounding leaves in doubt.
func likeliestFirst(row []float64, c device.Sampling, stretch float64) []int {
	order := make([]int, len(row))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(row[b], row[a]) })
	if c.TopK > 0 {
		order = order[:min(int(c.TopK), len(order))]
	}
	unlikely := func(col int) bool { return math.Exp((row[col]-row[order[0]])/float64(c.Temperature))*stretch < c.MinP }
	if c.TopP >= 1 {
		return before(order, unlikely)
	}
	sums, total := make([]float64, len(order)), 0.0
	for i, col := range order {
		total += math.Exp((row[col] - row[order[0]]) / float64(c.Temperature))
		sums[i] = total
	}
	last, _ := slices.BinarySearch(sums, c.TopP*stretch*total)
	return before(order[:min(last+1, len(order))], unlikely)
}

// before cuts a list at the first item, past its head, that passes a test.
func before(list []int, test func(int) bool) []int {
	if at := slices.IndexFunc(list[1:], test); at >= 0 {
		return list[:at+1]
	}
	return list
}

func gumbelScore(logit float64, id int, c device.Sampling) float64 {
	shared := device.NoiseBits(c.Seed, -(id/device.NoiseBlock)-1)
	noise := device.Exponential(shared) / device.NoiseBlock
	if id%device.NoiseBlock != int(shared%device.NoiseBlock) {
		noise += device.Exponential(device.NoiseBits(c.Seed, id+1))
	}
	return logit - float64(c.Temperature)*math.Log(noise)
}

func (s *suite) sample(op device.Sample, x []float64, settings []device.Sampling) []device.Scored {
	encoded, err := binary.Append(nil, binary.LittleEndian, settings)
	s.must(err)
	dst, drawn := s.output("Dst", dtype.I64, len(settings)), make([]device.Scored, len(settings))
	op.Dst, op.Src, op.Settings, op.Rows = dst.ptr, s.input("Src", op.Type, x).ptr, s.inputBytes("Settings", dtype.I64, encoded).ptr, len(settings)
	s.run(&op)
	_, err = binary.Decode(s.readBytes(dst), binary.LittleEndian, drawn)
	s.must(err)
	return drawn
}

// checkDraw wants a token that may be kept, whose score no token that must be kept beats.
func (s *suite) checkDraw(op device.Sample, row []float64, c device.Sampling, got device.Scored) {
	if !op.Truncate {
		c.TopK, c.TopP, c.MinP = 0, 1, 0
	}
	if c.Temperature == 0 {
		c.TopK, c.TopP = 1, 1
	}
	col := got.ID() - op.First
	if !slices.Contains(likeliestFirst(row, c, 1+1e-5), col) {
		s.errorf("%+v drew column %d, which it does not keep", c, col)
		return
	}
	score := gumbelScore(row[col], got.ID(), c)
	slack := 1e-6 * (math.Abs(row[col]) + 20*float64(c.Temperature))
	if !(math.Abs(float64(got.Value())-score) <= slack) {
		s.errorf("%+v gave column %d a score of %v, not %v", c, col, got.Value(), score)
	}
	for _, other := range likeliestFirst(row, c, 1-1e-5) {
		if better := gumbelScore(row[other], op.First+other, c); better > score+2*slack {
			s.errorf("%+v drew column %d with %v, but column %d has %v", c, col, score, other, better)
			return
		}
	}
}

var samplings = []device.Sampling{
	{TopP: 1},
	{TopP: 0.5, TopK: 3},
	{Temperature: 1, TopP: 1},
	{Temperature: 0.3, TopP: 1},
	{Temperature: 4, TopP: 1, TopK: 1000},
	{Temperature: 1, TopP: 1, TopK: 1},
	{Temperature: 2, TopP: 1, TopK: 5},
	{Temperature: 1, TopP: 0.8},
	{Temperature: 9, TopP: 0.02},
	{Temperature: 1, TopP: 1e-300},
	{Temperature: 0.7, TopP: 0.6, TopK: 7},
	{Temperature: 1.5, TopP: 1, MinP: 0.2},
	{Temperature: 2, TopP: 0.9, TopK: 40, MinP: 0.3},
	{Temperature: 1, TopP: 1, MinP: 1},
	{Temperature: 1e30, TopP: 0.9, TopK: 50},
	{Temperature: 1e-30, TopP: 0.9},
}

func testSample(s *suite) {
	rows := []func(t dtype.Type, cols int) []float64{
		func(t dtype.Type, cols int) []float64 { return s.normal(t, cols, 0, 1) },
		func(t dtype.Type, cols int) []float64 { return s.normal(t, cols, -100, 6) },
		func(t dtype.Type, cols int) []float64 {
			return slices.Sorted(slices.Values(s.normal(t, cols, 3, 0.01)))
		},
		func(_ dtype.Type, cols int) []float64 {
			return slices.Repeat([]float64{0, math.Copysign(0, -1)}, cols)[:cols]
		},
		func(t dtype.Type, cols int) []float64 {
			masked := slices.Repeat([]float64{-inf}, cols)
			for _, v := range s.normal(t, 3, 0, 1) {
				masked[s.random.IntN(cols)] = v
			}
			return masked
		},
	}
	for _, cols := range []int{1, 2, 63, 65, 1000, 4099, 50_257} {
		for _, truncate := range []bool{false, true} {
			s.try(fmt.Sprint(cols, " columns, truncated ", truncate), func() {
				op := device.Sample{Type: pick(s, dtype.F32, dtype.F32, dtype.F16, dtype.BF16), Cols: cols, Truncate: truncate}
				if !truncate {
					op.First = pick(s, 0, 7, 64_000, math.MaxInt32-cols)
				}
				var x []float64
				settings := slices.Repeat(samplings, min(len(rows), 1+20_000/cols))
				for i := range settings {
					settings[i].Seed = s.random.Uint64()
					x = append(x, rows[i%len(rows)](op.Type, cols)...)
				}
				for i, got := range s.sample(op, x, settings) {
					s.checkDraw(op, rowOf(x, cols, i), settings[i], got)
				}
			})
		}
	}
	s.try("not finite", func() { testSampleNotFinite(s) })
	s.try("empty", func() {
		s.sample(device.Sample{Type: dtype.F32, Cols: 5, Truncate: true}, nil, nil)
		if got := s.sample(device.Sample{Type: dtype.F32, First: 9}, nil, samplings[1:3]); got[0] != device.NoToken || got[1] != device.NoToken {
			s.errorf("an empty shard drew %v", got)
		}
	})
	for _, c := range samplings[2:14] {
		s.try(fmt.Sprintf("the distribution of %+v", c), func() { testSampleDistribution(s, c) })
	}
}

func testSampleNotFinite(s *suite) {
	const cols = 3000
	for _, bad := range []float64{nan, math.Copysign(nan, -1), inf, -inf} {
		x := s.normal(dtype.F32, cols*len(samplings), 0, 1)
		for row := range slices.Chunk(x, cols) {
			if row[s.random.IntN(cols)] = bad; bad == -inf {
				copy(row, slices.Repeat([]float64{bad}, cols))
			}
		}
		for _, truncate := range []bool{false, true} {
			for i, got := range s.sample(device.Sample{Type: dtype.F32, Cols: cols, Truncate: truncate}, x, samplings) {
				if got.Finite() {
					s.errorf("%+v drew a finite %v from a row with %v", samplings[i], got.Value(), bad)
				}
			}
		}
	}
}

// testSampleDistribution knows nothing of the noise. It allows each count five standard
// deviations, and an impossible token none. Its likely tokens share blocks, and tie.
func testSampleDistribution(s *suite, c device.Sampling) {
	const cols, draws = 70, 4000
	row := s.normal(dtype.F32, cols, -2, 1)
	row[0], row[1], row[63], row[64], row[69] = 2, 1, 1, 2, 1
	settings, counts := slices.Repeat([]device.Sampling{c}, draws), make([]float64, cols)
	for i := range settings {
		settings[i].Seed = s.random.Uint64()
	}
	for _, got := range s.sample(device.Sample{Type: dtype.F32, Cols: cols, Truncate: true}, slices.Repeat(row, draws), settings) {
		counts[got.ID()]++
	}
	weights, total := make([]float64, cols), 0.0
	for _, col := range likeliestFirst(row, c, 1) {
		weights[col] = math.Exp(row[col] / float64(c.Temperature))
		total += weights[col]
	}
	for col, weight := range weights {
		if p := weight / total; math.Abs(counts[col]-draws*p) > 5*math.Sqrt(draws*p*(1-p))+math.Ceil(p) {
			s.errorf("column %d was drawn %v times, not about %.1f", col, counts[col], draws*p)
		}
	}
}
