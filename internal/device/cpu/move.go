package cpu

import (
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/handover"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// spanElements keeps a move's running values in the first-level cache. It is a
// whole number of a codec's blocks.
const spanElements = 2048

// A mover runs tiles of moves on one thread.
type mover struct {
	buffers        *device.Buffers
	group          *device.Group
	slot, lastSlot int // as offsets in any heap
	stager         handover.Copier

	values, decoded []float32
	weight, bias    []float32
	row, scales     []float32
	powers, rounded []byte
	terms           [][]byte
	integers        []int64
	_               [cacheLine]byte // between the movers of two threads
}

// at locates element i of an operand, in a tile that starts at element first.
func (m *mover) at(o *device.Operand, first, i int) device.Ptr {
	switch o.Space {
	case device.Slot:
		return m.group.Heaps[o.Peer].Add(m.slot + o.Offset + o.Bytes(i-first))
	case device.LastSlot:
		return m.group.Heaps[o.Peer].Add(m.lastSlot + o.Offset + o.Bytes(i-first))
	}
	base := m.buffers[o.Buffer]
	if o.Space == device.Heap {
		base += m.group.Heaps[o.Peer] - m.group.Heaps[m.group.Me]
	}
	if o.Run != 0 {
		i = i/o.Run*o.Stride + i%o.Run
	}
	return base.Add(o.Offset + o.Type.Bytes(i))
}

// dense shortens n so that elements i to i+n are adjacent in every operand.
func dense(operands []device.Operand, i, n int) int {
	for k := range operands {
		if run := operands[k].Run; run != 0 {
			n = min(n, run-i%run)
		}
	}
	return n
}

// tile runs tile t of a move, where tiles are size elements or, for a move on
// rows, size rows.
func (m *mover) tile(move *device.Move, t, size int) {
	first := t * size
	if move.Rows != nil {
		m.rows(move, first, min(first+size, move.Rows.Count))
		return
	}
	from, to := &move.Src[0], &move.Dst[0]
	plain := len(move.Src) == 1 && from.Type == to.Type && from.Codec == to.Codec
	direct := summable(move) && to.Type == from.Type && to.Codec == 0
	for i, end := first, min(first+size, move.Count); i < end; {
		n := dense(move.Dst, i, dense(move.Src, i, end-i))
		if !plain && (!direct || len(move.Dst) > 1) {
			n = min(n, spanElements)
		}
		s := span{first, i, n}
		switch {
		case plain:
			m.spread(move.Dst, s, m.bytes(&move.Src[0], s))
		case direct:
			(&simd.Total{Dst: m.bytes(to, s), Sources: m.sources(move, s), Count: n, Type: to.Type}).Run()
			m.spread(move.Dst[1:], s, m.bytes(to, s))
		case from.Type.IsInteger():
			m.encodeIntegers(move.Dst, s, m.combineIntegers(move, s))
		case to.Type == dtype.F32 && to.Codec == 0 && len(move.Src) > 1:
			// The last addition writes straight to the first destination.
			m.combine(move, s, view[float32](m.at(&move.Dst[0], first, i), n))
			m.spread(move.Dst[1:], s, m.bytes(&move.Dst[0], s))
		default:
			m.encode(move.Dst, s, m.combine(move, s, grow(&m.values, n)))
		}
		i += n
	}
}

// summable reports whether a [simd.Total] can combine a move's sources.
func summable(move *device.Move) bool {
	from := &move.Src[0]
	return (move.Reduce == device.Sum || len(move.Src) == 1) && from.Codec == 0 && (from.Type.IsFloat() || from.Type.IsInteger())
}

func (m *mover) sources(move *device.Move, s span) [][]byte {
	sources := grow(&m.terms, len(move.Src))
	for k := range sources {
		sources[k] = m.bytes(&move.Src[k], s)
	}
	return sources
}

// A span is n adjacent elements from i on, in the tile that starts at first.
type span struct{ first, i, n int }

func (m *mover) bytes(o *device.Operand, s span) []byte {
	return view[byte](m.at(o, s.first, s.i), o.Bytes(s.n))
}

// spread copies encoded elements to each destination.
func (m *mover) spread(dst []device.Operand, s span, data []byte) {
	for k := range dst {
		if o := &dst[k]; o.Space == device.Slot {
			m.stager.Copy(m.bytes(o, s), data)
		} else {
			copy(m.bytes(o, s), data)
		}
	}
}

// decode returns a span as float32s, which the caller must not change: those
// that are float32 already are read where they lie.
func (m *mover) decode(o *device.Operand, s span, scratch *[]float32) []float32 {
	if o.Type == dtype.F32 && o.Codec == 0 {
		return view[float32](m.at(o, s.first, s.i), s.n)
	}
	values := grow(scratch, s.n)
	if o.Codec != 0 {
		simd.DecodeBlocks(values, m.bytes(o, s), int(o.Codec), o.Type)
	} else {
		simd.Widen(values, m.bytes(o, s), o.Type)
	}
	return values
}

var reductions = [...]func(dst, a, b []float32){
	device.Sum: simd.Add, device.Max: simd.Max, device.Min: simd.Min, device.Mean: simd.Add,
}

// combine reduces the sources. If there are several, the result is in out,
// which is written only as the last is read and so may be any one of them.
func (m *mover) combine(move *device.Move, s span, out []float32) []float32 {
	values := m.decode(&move.Src[0], s, &m.values)
	last := len(move.Src) - 1
	for k := 1; k <= last; k++ {
		next := out
		if k < last {
			next = grow(&m.values, s.n)
		}
		reductions[move.Reduce](next, values, m.decode(&move.Src[k], s, &m.decoded))
		values = next
	}
	if move.Reduce == device.Mean && last > 0 {
		simd.Divide(values, values, float32(max(move.Terms, last+1)))
	}
	if move.Reround && last > 0 {
		simd.Round(values, move.Src[0].Type)
	}
	return values
}

// encode rounds values into the first destination and copies it to the rest.
func (m *mover) encode(dst []device.Operand, s span, values []float32) {
	if len(dst) == 0 {
		return
	}
	switch p := m.at(&dst[0], s.first, s.i); {
	case dst[0].Codec != 0:
		simd.EncodeBlocks(m.bytes(&dst[0], s), values, int(dst[0].Codec))
	case dst[0].Type == dtype.I32:
		truncate(view[int32](p, s.n), values, math.MinInt32, math.MaxInt32)
	case dst[0].Type == dtype.I64:
		truncate(view[int64](p, s.n), values, math.MinInt64, math.MaxInt64)
	default:
		simd.Narrow(m.bytes(&dst[0], s), values, dst[0].Type)
	}
	m.spread(dst[1:], s, m.bytes(&dst[0], s))
}
