package layers

import (
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/tensor"
)

// An update adds scale·b·a to one part of a layer. The columns of a lie as the layer's inputs do,
// and the rows of b as the part's outputs. A rank's own shards then give its term of the
// result, which is a partial sum anyway, and so an adapter adds no collective to a forward pass.
type update struct {
	*weightPart
	a, b   *core.Tensor // parts of one fused weight share a
	scale  float32
	module string

	set    *AdapterSet  // or nil
	owners *core.Tensor // the set's adapter that each row of a is of
}

// shardOf is this rank's rows of a tensor as a matrix of its own, in the type of like.
func shardOf(op string, t, like *core.Tensor) *tensor.Tensor {
	rows, cols := t.Rows()
	return handle(cast(t.View(op, []int{rows, cols}, core.Layout{}), like.Type))
}

// addUpdates takes y, the product of x and the layer's weight.
func (l *Linear) addUpdates(op string, y, x *core.Tensor, again remake) *core.Tensor {
	inputs, updates := []*core.Tensor{y, x}, slices.DeleteFunc(slices.Clone(l.updates), (*update).idle)
	if len(updates) == 0 {
		return y
	}
	for _, u := range updates {
		inputs = append(inputs, u.a, u.b)
	}
	if x.Quant.Present() {
		core.PanicMisuse("%s: a layer that has an adapter takes no quantised input", op)
	}
	n := core.Begin(op, inputs...)
	x = l.placed(op, x)
	own, sum := shardOf(op, x, x), shardOf(op, y, y)
	rows, width := y.Rows()
	var pieces []*tensor.Tensor
	var narrow []*core.Tensor
	column := 0
	skipTo := func(end int) {
		if end > column {
			pieces = append(pieces, tensor.Zeros(own.Rank(), y.Type, tensor.Shape{rows, end - column}))
		}
	}
	for _, u := range updates {
		skipTo(u.first)
		h := tensor.MatMulNT(own, shardOf(op, u.a, x))
		if u.set != nil {
			h = u.chosen(op, h)
		} else if u.scale != 1 {
			h = tensor.MulScalar(h, u.scale)
		}
		pieces, column = append(pieces, tensor.MatMulNT(h, shardOf(op, u.b, x))), u.first+u.b.Local[0]
		narrow = append(narrow, n.Save(core.Inside(h)))
	}
	if skipTo(width); len(pieces) > 1 {
		pieces[0] = tensor.Concat(1, pieces...)
	}
	out := core.Inside(tensor.Add(sum, pieces[0])).View(op, y.Shape, y.Layout)
	if n != nil {
		if again == nil {
			again = func(n *core.Node) func() *core.Tensor {
				kept := n.Save(x)
				return func() *core.Tensor { return kept }
			}
		}
		n.End(l.updateRule(n, updates, again(n), narrow), out)
	}
	return out
}

// updateRule is for a node whose inputs are y, x, and each update's a and b. Narrow is each
// update's scale·x·aᵀ.
func (l *Linear) updateRule(n *core.Node, updates []*update, input func() *core.Tensor, narrow []*core.Tensor) core.GradientRule {
	for _, matrix := range n.In[2:] {
		n.Save(matrix)
	}
	// A rank's product is a term of a sum over the side of the layer that the input does not have.
	give := func(i int, g *tensor.Tensor, like core.Layout, over features) {
		if over.State == core.Sharded {
			like[over.axis].State = core.Partial
		}
		n.Give(i, core.Inside(g).View(n.Op, n.In[i].Shape, like).Terms(n.Op))
	}
	return func() {
		op, whole, x := n.Op, n.Grad(0), input()
		n.Give(0, whole)
		all, own := shardOf(op, whole.Once(op), x), shardOf(op, x, x)
		var back, as []*tensor.Tensor
		for i, u := range updates {
			g := tensor.Slice(all, 1, u.first, u.first+u.b.Local[0])
			h := tensor.MulScalar(tensor.MatMul(g, shardOf(op, u.b, x)), u.scale)
			if n.Needs(2 + 2*i) {
				give(2+2*i, tensor.MatMulTN(h, own), u.a.Layout, u.outputs)
			}
			if n.Needs(3 + 2*i) {
				give(3+2*i, tensor.MatMulTN(g, handle(narrow[i])), u.b.Layout, l.in)
			}
			back, as = append(back, h), append(as, shardOf(op, u.a, x))
		}
		if n.Needs(1) {
			give(1, tensor.MatMul(tensor.Concat(1, back...), tensor.Concat(0, as...)), l.inputLayout(op, x), l.packed)
		}
	}
}

// merge adds the update to the weight, in float32.
func (u *update) merge(op string) {
	l := u.layer
	scope := tensor.Enter(handle(u.a).Rank())
	defer scope.Exit()
	weight := u.master
	if weight == nil {
		weight = l.rank.New(u.masterSpec())
		u.copyTo(op, weight)
	}
	sum := tensor.Add(handle(weight), tensor.MulScalar(tensor.MatMul(handle(u.b), handle(u.a)), u.scale))
	if u.master != nil {
		tensor.Assign(handle(weight), sum)
	} else {
		core.Apply(op, masterRows{first: u.first, back: true}, l.weight, core.Inside(sum))
	}
}
