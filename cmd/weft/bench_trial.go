package main

import (
	"slices"
	"time"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A trial times one operation of one size, on one rank.
type trial struct {
	rank     *mesh.Rank
	typ      dtype.Type
	defaults ccl.Defaults
	inHeap   bool
	runs     int
	shape    tensor.Shape
}

// value is an element of a rank's term. It is at most 1 in size, and exact in any type.
func value(term, row, col int) float64 {
	hash := (uint64(row)<<32 + uint64(col)<<8 + uint64(term) + 1) * 0x9e3779b97f4a7c15
	hash = (hash ^ hash>>32) * 0x9e3779b97f4a7c15
	return float64(int8(hash>>56)) / 128
}

// each visits the coordinates of this rank's elements of x, in order.
func each(x *tensor.Tensor, visit func(row, col int)) {
	rows, cols := x.LocalRange(0), x.LocalRange(1)
	for row := rows.Start; row < rows.End; row++ {
		for col := cols.Start; col < cols.End; col++ {
			visit(row, col)
		}
	}
}

// begin picks the number of runs for a size, unless it was given.
func (t *trial) begin(op string, bytes int) operationResult {
	w := t.rank.Size(mesh.All)
	if t.runs == 0 {
		t.runs = min(max(256<<20/max(bytes*w, 1), 10), 2000)
	}
	return operationResult{Op: op, Ranks: w, Bytes: bytes}
}

// target makes room for the operation's input.
func (t *trial) target(where []tensor.Placement) *tensor.Tensor {
	if t.inHeap {
		where = append(slices.Clone(where), tensor.InHeap())
	}
	return tensor.Zeros(t.rank, t.typ, t.shape, where...)
}

// values is this rank's part of a term.
func (t *trial) values(term int, where []tensor.Placement) *tensor.Tensor {
	wide := tensor.Zeros(t.rank, dtype.F32, t.shape, where...)
	defer wide.Free()
	local := wide.LocalShape()
	values := make([]float32, 0, local[0]*local[1])
	each(wide, func(row, col int) { values = append(values, float32(value(term, row, col))) })
	tensor.WriteLocal(wide, values)
	return tensor.Cast(wide, t.typ)
}

// time returns the median microseconds of a call, after a few that warm up. The
// input's sign alternates and ends positive, so a stale result fails the check.
func (t *trial) time(x, source *tensor.Tensor, call func()) (float64, error) {
	warmUp := 2 + t.runs/10
	times := make([]float32, 0, warmUp+t.runs)
	for left := warmUp + t.runs - 1; left >= 0; left-- {
		next := tensor.MulScalar(source, float32(1-left%2*2))
		tensor.Assign(x, next)
		next.Free()
		ccl.Barrier(t.rank, mesh.All)
		if err := t.rank.Sync(); err != nil {
			return 0, err
		}
		start := time.Now()
		call()
		if err := t.rank.Sync(); err != nil {
			return 0, err
		}
		times = append(times, float32(time.Since(start)))
	}
	slowest, err := t.largest(times[warmUp:])
	if err != nil {
		return 0, err
	}
	return float64(median(slowest)) / 1e3, nil
}

// largest is the largest of each figure among the ranks.
func (t *trial) largest(figures []float32) ([]float32, error) {
	all := tensor.FromLocal(t.rank, figures, tensor.Shape{len(figures)}, partial...)
	return tensor.Read[float32](ccl.AllReduce(all, mesh.All, ccl.Options{Reduce: ccl.Max}))
}

// sumBound is the most that rounding can cost a sum of every rank's term.
func (t *trial) sumBound() float64 {
	w := t.rank.Size(mesh.All)
	rounding := map[dtype.Type]float64{dtype.F16: 0x1p-11, dtype.BF16: 0x1p-8}[t.typ]
	wire := map[ccl.Wire]float64{ccl.F16: 0x1p-11, ccl.BF16: 0x1p-8, ccl.Q8: 2.2 / 128, ccl.Q6: 2.2 / 32, ccl.Q4: 2.2 / 8}[t.defaults.Wire]
	if t.defaults.Algorithm == ccl.Ring || t.defaults.Algorithm == ccl.Line {
		return float64(w*w) * (rounding + wire)
	}
	return float64(w) * (rounding + wire)
}
