package cpu

import (
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// rows takes each row of a tile through every stage while it is in the cache.
func (m *mover) rows(move *device.Move, first, end int) {
	if first >= end {
		return
	}
	r := move.Rows
	weight, bias := m.affine(r)
	scales := r.Quant.Scales(r.Width)
	for row := first; row < end; row++ {
		s, entries := span{first * r.Width, row * r.Width, r.Width}, span{first * scales, row * scales, scales}
		x := grow(&m.values, r.Width)
		if values := m.combine(move, s, x); len(move.Src) == 1 && move.Src[0].Type == dtype.F32 {
			copy(x, values)
		}
		if r.SrcScales.Present() {
			applyScales(x, r.Quant, m.at(&r.SrcScales, entries.first, entries.i), &m.scales)
		}
		if len(move.Src) > 1 || move.Src[0].Type != r.Type {
			simd.Round(x, r.Type)
		}
		if r.Residual.Present() {
			simd.Add(x, x, m.decode(&r.Residual, s, &m.decoded))
			simd.Round(x, r.Type)
		}
		if r.NewResidual.Present() {
			simd.Narrow(m.bytes(&r.NewResidual, s), x, r.Type)
		}
		if r.Norm != device.NoNorm {
			if r.Statistics.Present() && r.Parts == 0 {
				own := measure(r.Norm, x)
				copy(m.statistics(r, first, row), own[:])
				continue
			}
			m.normalize(r, x, first, row)
			if weight != nil {
				simd.Mul(x, x, weight)
			}
			if bias != nil {
				simd.Add(x, x, bias)
			}
			simd.Round(x, r.Type)
		}
		if r.Quant.Present() && !r.SrcScales.Present() {
			simd.DivideGroups(m.publishScales(r, x, entries), x, groupOf(r.Quant, r.Width))
		}
		m.encode(move.Dst, s, x)
	}
}

// affine returns a norm's weight, offset included, and its bias. Either may be nil.
func (m *mover) affine(r *device.Rows) (weight, bias []float32) {
	row := span{n: r.Width}
	if r.Weight.Present() {
		weight = m.decode(&r.Weight, row, &m.weight)
		if r.WeightOffset != 0 {
			shifted := grow(&m.weight, r.Width)
			simd.Shift(shifted, weight, r.WeightOffset)
			weight = shifted
		}
	}
	if r.Bias.Present() {
		bias = m.decode(&r.Bias, row, &m.bias)
	}
	return weight, bias
}

// statistics is entry i of a move's statistics.
func (m *mover) statistics(r *device.Rows, first, i int) []float64 {
	n := r.Norm.Statistics()
	return view[float64](m.at(&r.Statistics, first*n, i*n), n)
}

// moments is laid out as [device.NormKind.Statistics] says.
type moments [3]float64

func measure(kind device.NormKind, x []float32) moments {
	if kind == device.RMSNorm {
		return moments{simd.SumSquares(x, 0)}
	}
	if len(x) == 0 {
		return moments{}
	}
	mean := simd.Sum(x) / float64(len(x))
	return moments{float64(len(x)), mean, simd.SumSquares(x, mean)}
}

// merge adds another part of the row. Parts are centred on their own means, so
// nothing large is ever subtracted.
func (a *moments) merge(kind device.NormKind, b []float64) {
	switch {
	case kind == device.RMSNorm:
		a[0] += b[0]
	case a[0] == 0:
		*a = moments(b)
	case b[0] != 0:
		n, step := a[0]+b[0], b[1]-a[1]
		*a = moments{n, a[1] + step*b[0]/n, a[2] + b[2] + step*step*a[0]*b[0]/n}
	}
}

func (m *mover) normalize(r *device.Rows, x []float32, first, row int) {
	var all moments
	width := r.FullWidth
	if r.Parts == 0 {
		all, width = measure(r.Norm, x), r.Width
	}
	for part := range r.Parts {
		all.merge(r.Norm, m.statistics(r, first, part*r.Count+row))
	}
	if r.Norm == device.RMSNorm {
		simd.Scale(x, x, float32(1/math.Sqrt(all[0]/float64(width)+r.Eps)))
	} else {
		simd.Standardize(x, x, all[1], 1/math.Sqrt(all[2]/float64(width)+r.Eps))
	}
}

// publishScales returns the scales that a row is to be quantised by.
func (m *mover) publishScales(r *device.Rows, x []float32, entries span) []float32 {
	scales := grow(&m.scales, entries.n)
	stored := view[byte](addressOf(scales), 4*len(scales))
	switch {
	case r.FixedScale != 0:
		scales[0] = r.FixedScale
	case r.GivenScales.Present():
		copy(stored, m.bytes(&r.GivenScales, entries))
	default:
		stored = computeScales(scales, x, r.Quant, &m.powers)
	}
	m.spread(r.DstScales, entries, stored)
	return scales
}
