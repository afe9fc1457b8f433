package layers

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/quantize"
	"github.com/weft/weft/mesh"
)

// load puts this rank's part of the weights and biases on its device.
func (l *Linear) load(weights []Weights) {
	r := l.rank
	l.matrix = device.Matrix{Type: weights[0].Weight.Type(), Rows: l.packed.held(r).Len(), Cols: l.in.held(r).Len()}
	for _, w := range weights {
		if w.Weight.Type() != l.matrix.Type {
			l.matrix.Type = dtype.F32 // the one type that holds any of them
		}
	}
	// Every rank refuses groups that do not fit, before any of them waits.
	for _, q := range [...]core.Quant{l.formats.weights, l.formats.inputs} {
		q.ScalesOf([]int{0, l.in.size}, l.in.columns())
	}
	if q := l.formats.weights; q.Present() {
		l.matrix.Type, l.matrix.Group = q.Codes, q.Group
	}
	l.matrix.Data = r.Reserve(r.Device.MatrixBytes(l.matrix))
	var bias []float32
	row := 0
	for i, w := range weights {
		rows := l.parts[i].held(r)
		if own := core.Inside(w.Weight).Slice(0, rows).Slice(1, l.in.held(r)); l.formats.weights.Present() {
			l.packQuantized(own, row)
		} else {
			own.Pack(r, l.matrix, row)
		}
		if w.Bias != nil && r.Index(l.in.axis) == 0 {
			if bias == nil {
				bias = make([]float32, l.matrix.Rows)
			}
			copy(bias[row:], core.Inside(w.Bias).Slice(0, rows).Float32s())
		}
		row += rows.Len()
	}
	if len(bias) > 0 {
		l.bias = keep(r, bias)
	}
}

// packQuantized has the device quantise a weight, a few rows at a time, so that
// the floats are never all there. The ranks that share those rows take the same
// steps, since they may have to agree on scales.
func (l *Linear) packQuantized(w *core.Host, first int) {
	r, chunkBytes := l.rank, 8<<20
	switch mesh.Device(r.Kind) {
	case mesh.Meta:
		return // it keeps nothing, so nothing need be read
	case mesh.CPU:
		chunkBytes = 1 << 20 // stays in the cache from one step to the next
	}
	q := l.formats.weights
	q.Values = w.Type
	step := (chunkBytes/w.Type.Bytes(max(l.in.size, 1))/unit + 1) * unit
	for start := 0; start < w.Shape[0] && !r.Aborted(); start += step {
		s, rows := r.Enter(), core.Range{Start: start, End: min(start+step, w.Shape[0])}
		values := r.New(w.Type, []int{rows.Len(), l.in.size}, l.in.columns())
		w.Slice(0, rows).Upload(r, values.Ptr())
		codes := quantize.Tensor(values, q)
		r.Run(&device.Pack{Dst: l.matrix, Codes: codes.Ptr(), Scales: codes.Scales.Ptr(), First: first + start, Rows: rows.Len()})
		s.Return(nil)
	}
}
