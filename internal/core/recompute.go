package core

import "slices"

// Recompute calls f in a scope of its own. On a tape it leaves one node, whose rule calls f again
// and walks back through what that records. Those nodes give straight to the variables of
// the inputs, and of any leaf that f uses.
func (r *Rank) Recompute(op string, inputs []*Tensor, f func([]*Tensor) []*Tensor) []*Tensor {
	call := func(inputs []*Tensor) []*Tensor {
		s := r.Enter()
		results := slices.Clone(f(inputs))
		for i, t := range results {
			if t != nil { // it may be an input, or be there twice
				results[i] = t.View(op, t.Shape, t.Layout)
			}
		}
		s.End(func(t *Tensor) bool { return slices.Contains(results, t) })
		return results
	}
	if !r.Taping() {
		return call(inputs)
	}
	tape := r.tape
	n, saved := tape.begin(op, inputs), make([]*Tensor, len(inputs))
	for i, t := range inputs {
		if saved[i] = n.Save(t); t != nil {
			saved[i].variable = n.inputs[i]
		}
	}
	results := call(inputs)
	n.End(func() {
		keep := len(tape.nodes)
		tape.paused--
		again := call(saved)
		tape.paused++
		if !slices.EqualFunc(again, n.Out, func(a, b *Tensor) bool { return a == b || a != nil && b != nil && a.Equal(&b.Spec) }) {
			PanicMisuse("%s: the function gave results of another number, type, shape or placement the second time", op)
		}
		for i, t := range again {
			if v := n.results[i]; v != nil && t.variable != nil {
				for _, term := range v.terms {
					t.variable.add(term)
				}
			}
		}
		tape.unwind(keep)
	}, results...)
	return results
}
