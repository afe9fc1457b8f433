package layers

import (
	"cmp"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// outliers is the columns of a quantised head that are also kept in float32, and
// used in place of their codes.
//
// A column that is nearly the same in every row moves all logits alike, so
// training lets the feature that meets it grow: in GPT-2, to 600 times the
// median. Rounding that column differs from row to row, and the feature magnifies
// it. Such columns can be told from the weights alone, by their small variance.
//
// Each rank has those among its own columns, so the tensors here are its alone.
type outliers struct {
	columns []int
	pick    *core.Tensor // takes their features from the input
	weights *core.Tensor
	masks   []*core.Tensor // in each float type, 0 for their features and 1 for the rest
}

const (
	maxOutliers = 16
	// outlierVariance is the share of the median column's that an outlier is below.
	outlierVariance = 1.0 / 16
	// The variances are estimated from up to sampledRows, and not from under fewestRows.
	sampledRows, fewestRows = 256, 64
)

// findOutliers looks at the whole width, so that every mesh finds the same.
func findOutliers(w *core.Host) []int {
	rows, width := w.Shape[0], w.Shape[1]
	if rows < fewestRows || width == 0 {
		return nil
	}
	n, means, variances := min(rows, sampledRows), make([]float64, width), make([]float64, width)
	for i := range n {
		row := i * rows / n
		for j, v := range core.Values[float32](w.Slice(0, core.Range{Start: row, End: row + 1})) {
			off := float64(v) - means[j]
			means[j] += off / float64(i+1)
			variances[j] += float64(off * (float64(v) - means[j])) // times n
		}
	}
	limit := outlierVariance * slices.Sorted(slices.Values(variances))[width/2]
	var columns []int
	for j, v := range variances {
		if v < limit {
			columns = append(columns, j)
		}
	}
	slices.SortStableFunc(columns, func(a, b int) int { return cmp.Compare(variances[a], variances[b]) })
	return columns[:min(len(columns), maxOutliers)]
}

// loadOutliers keeps those in a rank's part of a weight, or is nil if it has none.
func loadOutliers(r *core.Rank, w *core.Host, rows, held core.Range) *outliers {
	columns := slices.DeleteFunc(findOutliers(w), func(j int) bool { return j < held.Start || j >= held.End })
	if len(columns) == 0 || rows.Len() == 0 {
		return nil
	}
	width := held.Len()
	pick, mask := make([]float32, len(columns)*width), slices.Repeat([]float32{1}, width)
	for i := range columns {
		columns[i] -= held.Start
		pick[i*width+columns[i]], mask[columns[i]] = 1, 0
	}
	matrix := func(rows, cols int) *core.Tensor {
		return r.NewLasting(core.Spec{Type: dtype.F32, Shape: []int{rows, cols}, Packed: true})
	}
	o := &outliers{columns: columns, pick: matrix(len(columns), width), weights: matrix(rows.Len(), len(columns))}
	o.pick.LoadRows(0, core.NewHost(dtype.F32, o.pick.Shape, core.Bytes(pick)))
	for _, t := range device.Floats {
		o.masks = append(o.masks, keep(r, t, vector(mask)))
	}
	o.load(w.Slice(0, rows).Slice(1, held))
	return o
}

// load takes the columns from this rank's part of a weight. With nil there are none.
func (o *outliers) load(own *core.Host) {
	if o != nil {
		o.weights.LoadRows(0, core.NewHost(dtype.F32, o.weights.Shape, core.Bytes(own.Columns(o.weights.Rank, o.columns))))
	}
}

func (o *outliers) tensors() []*core.Tensor {
	if o == nil {
		return nil
	}
	return append([]*core.Tensor{o.pick, o.weights}, o.masks...)
}

// emitWithOutliers computes a head's product, whose input is floats and whose result is float32.
func emitWithOutliers(e *core.Emitter, product *device.Linear, tensors []*core.Tensor) {
	t, rows, inputs, outputs := product.Type, product.Rows, product.W.Cols, product.W.Rows
	pick, weights, masks := e.Matrix(tensors[0]), e.Matrix(tensors[1]), tensors[2:]
	mask := masks[slices.IndexFunc(masks, func(m *core.Tensor) bool { return m.Type == t })]
	picked, kept := e.Scratch(dtype.F32, rows*pick.Rows), e.Scratch(dtype.F32, rows*outputs)
	e.Queue(&device.Linear{Dst: picked, X: product.X, W: pick, Type: t, DstType: dtype.F32, Rows: rows})
	e.Queue(&device.Linear{Dst: kept, X: picked, W: weights, Type: dtype.F32, DstType: dtype.F32, Rows: rows})

	rest := *product
	rest.X, rest.Dst = e.Scratch(t, rows*inputs), e.Scratch(dtype.F32, rows*outputs)
	e.Queue(&device.Elementwise{
		Dst: rest.X, A: device.Array(product.X, inputs, 1), B: device.Array(e.Ptr(mask), 0, 1), Type: t, Shape: []int{rows, inputs}, Combine: device.Mul,
	})
	e.Queue(&rest)
	e.Queue(&device.Elementwise{
		Dst: product.Dst, A: device.Array(rest.Dst, 1), B: device.Array(kept, 1), Type: dtype.F32, Shape: []int{rows * outputs}, Combine: device.Add,
	})
}

// emitGradientWithOutliers is the transpose of [emitWithOutliers].
func emitGradientWithOutliers(e *core.Emitter, product *device.InputGradient, tensors []*core.Tensor) {
	t, rows, inputs := product.Type, product.Rows, product.W.Cols
	pick, weights, masks := e.Matrix(tensors[0]), e.Matrix(tensors[1]), tensors[2:]
	mask := masks[slices.IndexFunc(masks, func(m *core.Tensor) bool { return m.Type == t })]
	picked, kept, masked := e.Scratch(t, rows*pick.Rows), e.Scratch(t, rows*inputs), e.Scratch(t, rows*inputs)
	e.Queue(&device.InputGradient{Dst: picked, Grad: product.Grad, W: weights, Type: t, Rows: rows})
	e.Queue(&device.InputGradient{Dst: kept, Grad: picked, W: pick, Type: t, Rows: rows})

	rest := *product
	rest.Dst = e.Scratch(t, rows*inputs)
	e.Queue(&rest)
	e.Queue(&device.Elementwise{
		Dst: masked, A: device.Array(rest.Dst, inputs, 1), B: device.Array(e.Ptr(mask), 0, 1), Type: t, Shape: []int{rows, inputs}, Combine: device.Mul,
	})
	e.Queue(&device.Elementwise{Dst: product.Dst, A: device.Array(masked, 1), B: device.Array(kept, 1), Type: t, Shape: []int{rows * inputs}, Combine: device.Add})
}
