package plan

import (
	"cmp"

	"github.com/weft/weft/dtype"
)

// heads is what attention's price depends on, but for the tokens.
type heads struct {
	q, kv, width, window int
	typ                  dtype.Type
}

// A run is the tokens that a step adds to each of some sequences.
type run struct{ sequences, past, tokens int }

// pairs is how many keys the first n queries of a sequence see between them.
func (h heads) pairs(n int) float64 {
	growing := min(n, cmp.Or(h.window, n))
	return product(growing, growing+1)/2 + product(n-growing, growing)
}

func (h heads) work(runs []run) work {
	var scores, rows float64
	for _, r := range runs {
		end := r.past + r.tokens
		scores += product(r.sequences, h.q) * (h.pairs(end) - h.pairs(r.past))
		seen := min(r.past, cmp.Or(h.window, end)-1)
		// Q, K and V are read, and the result, K and V are written.
		rows += product(r.sequences, r.tokens*(2*h.q+4*h.kv)+seen*2*h.kv)
	}
	return work{
		matrix: 4 * scores * float64(h.width), matrixType: h.typ, vector: softmaxOps * scores, vectorType: dtype.F32,
		bytes: rows * product(h.width, h.typ.Size()),
	}
}

func (p *Profile) attention(h heads, runs []run) cost {
	w, overhead := h.work(runs), cmp.Or(p.Overhead.Attention, p.Overhead.Matrix)
	if rate := rateOf(p.AttentionOps, h.typ); rate != 0 {
		return p.roofline("attention", w, w.matrix/(rate*p.ComputeEfficiency), overhead)
	}
	return p.price("attention", w, overhead)
}
