package cpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// rope is the task that runs a [device.Rope].
type rope struct {
	workers *workers
	op      device.Rope
	angles  angles
	scratch []ropeScratch // for each thread
}

type ropeScratch struct{ columns, halves [device.MaxWidth]float32 }

func (d *Device) runRope(op *device.Rope) {
	r := &d.rope
	r.workers, r.op, r.scratch = d.workers, *op, grow(&r.scratch, d.workers.threads)
	r.angles.prepare(op.Rotation, &op.Batch)
	d.workers.do(d.workers.worth(op.Batch.Tokens, pageTokens), r)
}

func (r *rope) run(thread int) {
	op, tokens := &r.op, r.op.Batch.Tokens
	positions, bytes := view[int32](op.Batch.Positions, tokens), op.Type.Bytes(op.Heads*op.Width)
	for first, end := r.workers.claimTokens(tokens); first < end && bytes > 0; first, end = r.workers.claimTokens(tokens) {
		for token := first; token < end; token++ {
			if 2*op.Pairs < op.Width {
				copy(view[byte](op.Dst.Add(token*bytes), bytes), view[byte](op.Src.Add(token*bytes), bytes))
			}
			cos, sin := r.angles.of(token, int(positions[token]))
			for head := range op.Heads {
				r.rotate(&r.scratch[thread], (token*op.Heads+head)*op.Width+op.Start, cos, sin)
			}
		}
	}
}

// rotate turns the columns that begin at an element.
func (r *rope) rotate(s *ropeScratch, at int, cos, sin []float32) {
	op, n := &r.op, len(cos)
	x := s.columns[:2*n]
	widenFrom(x, op.Src, at, op.Type)
	if op.Interleaved {
		even, odd := s.halves[:n], s.halves[n:2*n]
		for i := range n {
			even[i], odd[i] = x[2*i], x[2*i+1]
		}
		r.turn(even, odd, cos, sin)
		for i := range n {
			x[2*i], x[2*i+1] = even[i], odd[i]
		}
	} else {
		r.turn(x[:n], x[n:], cos, sin)
	}
	narrowTo(op.Dst, at, x, op.Type)
}

func (r *rope) turn(x, y, cos, sin []float32) {
	if r.op.Reverse {
		x, y = y, x
	}
	simd.Rotate(x, y, cos, sin)
}

// angles remembers the rotation of each row of the last batch, as a model's next
// layer is likely to ask for the same.
type angles struct {
	frequencies []float32 // both sets, of a long rope
	pairs       int
	scale       float32
	dynamic     device.DynamicRope
	prompts     []int32   // if it is dynamic
	rows        []turn    // what each row of the table is for
	table       []float32 // the cosines, then the sines
}

// A turn is a position, and how far its sequence is past a dynamic rope's context.
type turn struct{ position, excess int }

func (a *angles) prepare(r device.Rotation, batch *device.Batch) {
	frequencies := view[float32](r.Frequencies, r.Pairs)
	if r.Dynamic.Long {
		frequencies = view[float32](r.Frequencies, 2*r.Pairs)
	}
	if a.prompts = nil; r.Dynamic.Context != 0 {
		a.prompts = view[int32](batch.Prompts, batch.Tokens)
	}
	if batch.Tokens == len(a.rows) && r.Scale == a.scale && r.Dynamic == a.dynamic && slices.Equal(frequencies, a.frequencies) {
		return
	}
	a.frequencies, a.pairs, a.scale, a.dynamic = append(a.frequencies[:0], frequencies...), r.Pairs, r.Scale, r.Dynamic
	a.rows = grow(&a.rows, batch.Tokens)
	a.table = grow(&a.table, batch.Tokens*2*r.Pairs)
	for i := range a.rows {
		a.rows[i] = turn{position: -1}
	}
}

// of gives empty slices if there is no rotation.
func (a *angles) of(token, position int) (cos, sin []float32) {
	n, t := a.pairs, turn{position: position}
	cos, sin = a.table[2*token*n:][:n], a.table[(2*token+1)*n:][:n]
	if a.prompts != nil {
		t.excess = max(max(position+1, int(a.prompts[token]))-a.dynamic.Context, 0)
	}
	if a.rows[token] == t {
		return cos, sin
	}
	a.rows[token] = t
	frequencies := a.frequencies[:n]
	if t.excess > 0 && a.dynamic.Long {
		frequencies = a.frequencies[n:]
	}
	for i, frequency := range frequencies {
		if t.excess > 0 && i > 0 && !a.dynamic.Long {
			stretch := 1 + float64(a.dynamic.Factor)*float64(t.excess)/float64(a.dynamic.Context)
			frequency = float32(float64(frequency) * math.Pow(stretch, -float64(i)/float64(n-1)))
		}
		s, c := math.Sincos(float64(float32(position) * frequency))
		cos[i], sin[i] = float32(c)*a.scale, float32(s)*a.scale
	}
	return cos, sin
}
