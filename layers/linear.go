package layers

import (
	"cmp"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/quantize"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

// Split says which side of a linear layer is the hidden dimension.
type Split uint8

// The splits.
const (
	// Column takes hidden activations, and shards its outputs along axis 0.
	Column Split = iota
	// Row takes what a Column gave, and returns hidden activations.
	Row
)

// LinearConfig says how a [Linear] is split.
type LinearConfig struct {
	Split Split
	// Unit is the granule of the side that is not hidden, such as the width of
	// a head. The default is 32. It grows to hold whole groups of quantised values.
	Unit      int
	Precision Precision
}

// Linear is x·Wᵀ + b. It does not reduce: its result is a partial sum along the
// axis that splits its inputs, with the bias counted once.
//
// Its input may be quantised, in any format. If it has to quantise a sharded row
// itself, as it loads or as it runs, the ranks agree on the scale by an all-reduce.
//
// In exact mode a [Row] layer's result can only be summed, by a collective or a
// norm, and the layer has at most 4,095 units of inputs.
type Linear struct {
	rank          *core.Rank
	in            features
	parts         []features // the outputs of each weight
	packed        features   // all of them, side by side on each rank
	formats       formats
	holding       holding
	weight, bias  *core.Tensor // the second may be nil
	loaded, freed int          // parameters
	stack         int          // of so many such layers in one weight, or 0
	result        dtype.Type   // 0 for the input's
	exact         bool         // its inputs are summed on the grid, unit by unit
	head          bool         // on a tape its logits are left pending, for a loss to take in chunks
	trained       []*part      // those that have masters
	updates       []*update    // of an adapter, in the order of the parts

	runs     []*Linear // in place of a weight, if the parts are not all held alike
	outliers *outliers // of a quantised head, or nil
}

// NewLinear loads one weight, or several with the same inputs, which it packs
// into one product if they are stored alike.
func NewLinear(r *mesh.Rank, c LinearConfig, weights ...Weights) *Linear {
	return splitLinear(core.Inside(r), c, c.Precision.formats("layers.Linear"), weights...)
}

func splitLinear(rank *core.Rank, c LinearConfig, f formats, weights ...Weights) *Linear {
	const what = "layers.Linear"
	if c.Split > Row || c.Unit < 0 || len(weights) == 0 {
		core.PanicMisuse("%s needs a weight, a Split of Column or Row, and a Unit that is not negative", what)
	}
	hidden := func(size int) features { return hiddenFeatures(rank, size) }
	wide := func(size int) features { return splitFeatures(rank, core.Axis0, size, f.whole(cmp.Or(c.Unit, unit))) }
	in, out := hidden, wide
	if c.Split == Row {
		in, out = wide, hidden
	}
	_, inputs := weights[0].shape(what)
	parts := make([]features, len(weights))
	for i, w := range weights {
		outputs, _ := w.shape(what)
		w.expect(what, outputs, inputs)
		parts[i] = out(outputs)
	}
	return newLinear(rank, f, in(inputs), parts, weights...)
}

func newLinear(r *core.Rank, f formats, in features, parts []features, weights ...Weights) *Linear {
	return newStack(r, f, 0, in, parts, weights...)
}

// newStack loads count layers of one shape, whose weights follow each other, or with a
// count of 0 one that is no stack.
func newStack(r *core.Rank, f formats, count int, in features, parts []features, weights ...Weights) *Linear {
	if q := f.inputs; q.Present() {
		if q.MayCut(in.AxisPlacement, in.size) {
			in = splitFeatures(r, in.axis, in.size, q.Group)
		}
		q.ScalesOf([]int{0, in.size}, in.columns()) // refuses a width that does not fit
	}
	l := &Linear{rank: r, formats: f, in: in, parts: parts, packed: sideBySide(parts), stack: count}
	l.exact = r.Exact && in.axis == core.Axis0
	if most := device.GridTerms - 1; l.exact && in.units() > most { // the bias is a term too
		core.PanicMisuse("layers.Linear: exact mode sums at most %d units, and %d inputs in units of %d are more: use a larger Unit", most, in.size, in.unit)
	}
	if l.runs = l.loadRuns(weights); l.runs == nil {
		l.load(weights)
	}
	return l
}

// sideBySide numbers the columns of a packed product rank by rank, which makes
// it an ordinary sharded tensor that one collective can reduce.
func sideBySide(parts []features) features {
	if len(parts) == 1 {
		return parts[0]
	}
	packed := features{AxisPlacement: core.AxisPlacement{State: core.Sharded}, axis: parts[0].axis}
	for rank := range parts[0].Ranges {
		start := packed.size
		for _, p := range parts {
			packed.size += p.Ranges[rank].Len()
		}
		packed.Ranges = append(packed.Ranges, core.Range{Start: start, End: packed.size})
	}
	return packed
}

// Forward applies a layer of one weight to the last dimension of x.
func (l *Linear) Forward(x *tensor.Tensor) *tensor.Tensor {
	if len(l.parts) != 1 {
		core.PanicMisuse("layers.Linear: a layer of %d weights has as many results: call ForwardEach", len(l.parts))
	}
	return handle(l.product("layers.Linear", core.Inside(x)))
}

// ForwardEach is Forward with a result for each weight.
func (l *Linear) ForwardEach(x *tensor.Tensor) []*tensor.Tensor {
	packed := l.product("layers.Linear", core.Inside(x))
	defer packed.Free()
	last, column := len(packed.Shape)-1, 0
	results := make([]*tensor.Tensor, len(l.parts))
	for i, part := range l.parts {
		out := packed.Crop("layers.Linear", last, column, part.size, packed.Layout.With(part.axis, part.On(last)))
		results[i], column = handle(out), column+out.Local[last]
	}
	return results
}

// inputLayout is how x must lie.
func (l *Linear) inputLayout(op string, x *core.Tensor) core.Layout {
	last := core.Dim(x.Shape, -1)
	if x.Shape[last] != l.in.size {
		core.PanicMisuse("%s: takes rows of %d, but the tensor is %v", op, l.in.size, x)
	}
	return core.Layout{}.With(l.in.axis, l.in.On(last))
}

func (l *Linear) product(op string, x *core.Tensor) *core.Tensor {
	return l.apply(op, x, func(l *Linear, x *core.Tensor) *core.Tensor { return l.multiply(op, x, nil) })
}

// apply runs one of the layer's products on x, in the format that the layer takes. Multiply
// is given the layer, or each of its runs.
func (l *Linear) apply(op string, x *core.Tensor, multiply func(*Linear, *core.Tensor) *core.Tensor) *core.Tensor {
	l.checkHeld(op)
	checkInput(op, l.rank, x)
	quantizes, regroups := l.formats.inputs.Present() && !x.Quant.Present(), x.Quant.MayCut(l.in.AxisPlacement, l.in.size)
	if !quantizes && !regroups && l.runs == nil {
		return multiply(l, x)
	}
	s := l.rank.Enter()
	if quantizes {
		x = l.quantizeInput(op, x)
	} else if regroups {
		x = l.regroup(op, x)
	}
	if l.runs == nil {
		return s.Return(multiply(l, x))
	}
	results := make([]*core.Tensor, len(l.runs))
	for i, run := range l.runs {
		run.checkHeld(op)
		results[i] = multiply(run, x)
	}
	return s.Return(core.Apply(op, join{packed: l.packed}, results...))
}

// quantizeInput also takes activations that lie as [Hidden] says, where the layer has
// cut that dimension in larger units to hold whole groups.
func (l *Linear) quantizeInput(op string, x *core.Tensor) *core.Tensor {
	q, want := l.formats.inputs, l.inputLayout(op, x)
	if l.in.axis == core.Axis1 && l.in.unit != unit {
		if hidden := (core.Layout{}).With(core.Axis1, hiddenFeatures(l.rank, l.in.size).On(len(x.Shape)-1)); x.Layout.Equal(&hidden) {
			x = quantize.Recut(x, want)
		}
	}
	q.Values = x.Type
	return quantize.Tensor(op, x.RedistributeLocal(op, want), q)
}

// regroup takes an input whose groups the layer was not cut for. On a mesh where that
// matters, it goes to the ranks that need it as floats.
func (l *Linear) regroup(op string, x *core.Tensor) *core.Tensor {
	want := l.inputLayout(op, x)
	whole, moved := x.Quant.WholeGroups(x.Shape, want)
	if x = x.RedistributeLocal(op, whole); !moved {
		return x
	}
	return quantize.Recut(core.Inside(quant.Dequantize(handle(x), x.Quant.Values)), want)
}

func (l *Linear) checkHeld(op string) {
	if l.freed > 0 {
		core.PanicMisuse("%s: one of the layer's parameters was used after Free", op)
	}
}

// summed is a Column layer's packed product, reduced along axis 1.
func (l *Linear) summed(op string, x *tensor.Tensor) *core.Tensor {
	return sumHidden(l.product(op, core.Inside(x)))
}

// sumHidden reduces a product over the hidden dimension, and frees it.
func sumHidden(partial *core.Tensor) *core.Tensor {
	defer partial.Free()
	return core.Inside(ccl.AllReduce(handle(partial), mesh.Axis1))
}

// input is the spec of what the layer takes, with the rows and type of like.
func (l *Linear) input(like *core.Tensor) core.Spec {
	last := len(like.Shape) - 1
	return like.Like(core.Resized(like.Shape, last, l.in.size), core.Layout{}.With(l.in.axis, l.in.On(last)))
}

// checkInput refuses all but this rank's floats, which may be quantised.
func checkInput(op string, r *core.Rank, x *core.Tensor) {
	core.Expect(op, core.Floats|core.Quantized, x)
	r.PanicOtherRank(op, "the layer and the tensor", x)
}
