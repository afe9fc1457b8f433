package devicetest

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

func testAdjust(s *suite) {
	for _, cols := range []int{0, 1, 63, 64, 200, 70_001} {
		for _, first := range []int{0, 7, 128, 1000} {
			s.try(fmt.Sprint(cols, " columns from ", first), func() { adjustRows(s, cols, first) })
		}
	}
}

// adjustRows has a row for each choice of lists, or some of those. Its reference goes id by id.
func adjustRows(s *suite, cols, first int) {
	rows, vocabulary := min(16, 300_000/max(cols, 1)), first+cols+70
	x, settings, words := s.normal(dtype.F32, rows*cols, 0, 3), make([]device.Adjustment, rows), []uint64{0}
	logits := s.input("Logits", dtype.F32, x)
	offsets := func(row []float64) device.Words {
		start := len(words)
		for _, id := range s.random.Perm(vocabulary)[:1+vocabulary/3] {
			add := pick(s, single(s.random.NormFloat64()*5), single(s.random.NormFloat64()), -100, -inf)
			if words = append(words, device.Offset(id, float32(add))); first <= id && id < first+cols {
				row[id-first] = single(row[id-first] + add)
			}
		}
		return device.Words{Start: int32(start), Count: int32(len(words) - start)}
	}
	set := func(row []float64, change func(x float64, in bool) float64) device.Words {
		start, count := len(words), pick(s, (vocabulary+63)/64, 1+(first+cols/2)/64)
		for range count {
			words = append(words, pick(s, 0, math.MaxUint64, s.random.Uint64(), 1<<s.random.IntN(64)))
		}
		for i := range row {
			id := first + i
			row[i] = change(row[i], id < 64*count && words[start+id/64]>>(id%64)&1 == 1)
		}
		return device.Words{Start: int32(start), Count: int32(count)}
	}
	for i := range settings {
		a, row, lists := &settings[i], rowOf(x, cols, i), (15+7*i)%16
		if a.Repetition = pick[float32](s, 0.7, 1.3); lists&1 != 0 {
			a.Bias = offsets(row)
		}
		if lists&2 != 0 {
			a.Seen = set(row, func(x float64, in bool) float64 {
				if !in {
					return x
				} else if x < 0 {
					return single(x * float64(a.Repetition))
				}
				return single(x / float64(a.Repetition))
			})
		}
		if lists&4 != 0 {
			a.Penalties = offsets(row)
		}
		if lists&8 != 0 {
			a.Allowed = set(row, func(x float64, in bool) float64 {
				if in {
					return x
				}
				return -inf
			})
		}
	}
	upload := func(name string, values any) device.Ptr {
		encoded, err := binary.Append(nil, binary.LittleEndian, values)
		s.must(err)
		return s.place(name, raw, encoded, 0).ptr
	}
	logits.writable = true
	s.run(&device.Adjust{Logits: logits.ptr, Settings: upload("Settings", settings), Words: upload("Words", words), Rows: rows, Cols: cols, First: first})
	s.identical(logits, max(cols, 1), encode(dtype.F32, x))
}
