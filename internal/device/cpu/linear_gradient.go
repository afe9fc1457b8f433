package cpu

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// gradients is the state of the ops of a layer's backward pass.
type gradients struct {
	product      backward
	repack       repack
	activate     activateGradient
	crossEntropy crossEntropyGradient
}

// backward is a running [device.InputGradient] or [device.WeightGradient]. Either sums over the rows of its
// right side, so a stretch of those at a time is packed as a weight, and a [linear] does the rest. Each side
// is thus rearranged once, and a weight is never dense for more than a stretch of its outputs.
type backward struct {
	workers *workers
	phase   func(*backward, *backwardScratch)
	linear  *linear

	// The left side is m × depth or, if transposed, depth × m, with so many elements between stored rows.
	left       device.Ptr
	typ        dtype.Type
	m, stride  int
	transposed bool
	// The right side is depth × n: a weight, or else dense.
	weight   panels
	dense    device.Ptr
	depth, n int

	stretch    panels
	row, first int // of the left side and of the depth, where the linear's begin

	packed  []byte
	sums    []float32 // for a result of 16 bits
	scratch []backwardScratch
}

type backwardScratch struct {
	slab   [slabDepth * simd.Panel]float32
	groups slabGroups
}

// A stretch takes about stretchBytes, and is from 2 to 8 slabs deep.
const stretchBytes = 8 << 20

func (d *Device) runInputGradient(op *device.InputGradient) {
	b := &d.gradients.product
	b.left, b.typ, b.m, b.stride, b.transposed = op.Grad, op.Type, op.Rows, op.W.Rows, false
	b.weight, b.depth, b.n = panelsOf(op.W), op.W.Rows, op.W.Cols
	t := op.W.Type
	for i := range grow(&b.scratch, d.workers.threads) {
		if b.weight.quantized {
			entries, table := b.weight.Entries(device.FieldScales)*simd.Panel, &b.scratch[i].groups.table
			grow(&table.Scales, entries)
			grow(&table.Offsets, entries)
			t = dtype.F32
		}
	}
	if op.Type == dtype.F32 || b.depth <= b.step() {
		d.multiplyBackward(op.Dst, op.Type, t, b.depth, false)
		return
	}
	sums := grow(&b.sums, b.m*b.n)
	d.multiplyBackward(addressOf(sums), dtype.F32, t, b.depth, false)
	narrowTo(op.Dst, 0, sums, op.Type)
}

func (d *Device) runWeightGradient(op *device.WeightGradient) {
	b, first, end := &d.gradients.product, 0, op.Rows
	if op.Span != 0 {
		span := view[int32](op.Span, 2)
		first, end = int(span[0]), int(span[1])
	}
	b.left, b.typ, b.m, b.stride, b.transposed = op.Grad.Add(op.Type.Bytes(first*op.Stride)), op.Type, op.Outputs, op.Stride, true
	b.dense, b.depth, b.n = op.X.Add(op.Type.Bytes(first*op.Inputs)), end-first, op.Inputs
	grow(&b.scratch, d.workers.threads)
	d.multiplyBackward(op.Dst, dtype.F32, dtype.F32, op.Rows, op.Accumulate)
}

// step is the depth of a stretch.
func (b *backward) step() int {
	return min(max(stretchBytes/(4*slabDepth*max(b.n, 1)), 2), 8) * slabDepth
}

// multiplyBackward packs stretches as a type. It makes room for the greatest depth, so that no replay allocates.
func (d *Device) multiplyBackward(dst device.Ptr, dstType, packedAs dtype.Type, greatest int, accumulate bool) {
	b := &d.gradients.product
	if b.m == 0 || b.n == 0 {
		return
	}
	step := b.step()
	w := device.Matrix{Type: packedAs, Rows: b.n, Cols: min(step, greatest)}
	w.Data = addressOf(growAligned(&b.packed, d.MatrixBytes(w)))
	l := d.startLinear(&device.Linear{W: w, Type: dtype.F32, DstType: dstType, Rows: b.m}, b.m)
	l.x = growAligned(&l.input, roundUp(w.Cols, slabDepth)*min(b.m, batchRows))
	b.workers, b.linear = d.workers, l
	for b.first = 0; b.first == 0 || b.first < b.depth; b.first += step {
		w.Cols = min(step, b.depth-b.first)
		b.stretch = panelsOf(w)
		l.op.W, l.w, l.adds = w, b.stretch, accumulate || b.first > 0
		if b.transposed {
			b.do(w.Cols*b.n, (*backward).packDense)
		} else {
			b.do(w.Cols*b.n, (*backward).packWeight)
		}
		for b.row = 0; b.row < b.m; b.row += l.op.Rows {
			left := b.m - b.row
			l.op.Rows, l.op.Dst = piecesOf(left, piecesOf(left, batchRows)), dst.Add(dstType.Bytes(b.row*b.n))
			if b.transposed {
				b.do(w.Cols*l.op.Rows, (*backward).arrangeColumns)
			} else {
				b.do(w.Cols*l.op.Rows, (*backward).arrangeRows)
			}
			l.startBlocks(d.workers.worth(max(l.op.Rows, fetchRows)*w.Cols*b.n, productGrain))
		}
	}
	l.adds = false
}

func (b *backward) do(elements int, phase func(*backward, *backwardScratch)) {
	if b.phase = phase; elements > 0 {
		b.workers.do(b.workers.worth(elements, 16<<10), b)
	}
}

func (b *backward) run(thread int) { b.phase(b, &b.scratch[thread]) }

// packWeight turns each square of a weight's panels over, so that the lanes run across its inputs.
func (b *backward) packWeight(s *backwardScratch) {
	w, size := &b.weight, b.stretch.Type.Size()
	for k := b.workers.claim() * simd.Panel; k < b.stretch.Cols; k = b.workers.claim() * simd.Panel {
		panel, outputs := (b.first+k)/simd.Panel, min(simd.Panel, b.stretch.Cols-k)
		for input := 0; input < w.Cols; input += slabDepth {
			src, inputs := w.weights(panel, input), min(slabDepth, w.Cols-input)
			if w.quantized {
				w.findGroups(&s.groups, input)
				w.widen(s.slab[:], panel, input, &s.groups)
				for i := range inputs {
					row := s.slab[i*simd.Panel:][:simd.Panel]
					simd.Mul(row, row, w.factors(panel))
				}
				src = view[byte](addressOf(s.slab[:]), 4*len(s.slab))
			}
			for i := 0; i < inputs; i += simd.Panel {
				simd.Transpose(b.stretch.weights((input+i)/simd.Panel, k), src[i*simd.Panel*size:], size, min(simd.Panel, inputs-i), outputs, simd.Panel)
			}
		}
	}
}

// packDense takes a few rows at a time, so that it both reads and writes in runs.
func (b *backward) packDense(*backwardScratch) {
	const step = 8
	for k := b.workers.claim() * step; k < b.stretch.Cols; k = b.workers.claim() * step {
		rows := min(step, b.stretch.Cols-k)
		for col := 0; col < b.n; col += simd.Panel {
			dst, width := view[float32](b.stretch.at(col/simd.Panel, k), rows*simd.Panel), min(simd.Panel, b.n-col)
			for i := range rows {
				widenFrom(dst[i*simd.Panel:][:width], b.dense, (b.first+k+i)*b.n+col, b.typ)
			}
		}
	}
}

func (b *backward) arrangeRows(*backwardScratch) {
	l, depth := b.linear, b.stretch.Cols
	b.workers.eachClaimed(l.op.Rows, depth, func(row int) {
		for k := 0; k < depth; k += slabDepth {
			widenFrom(l.inputAt(row, k)[:min(slabDepth, depth-k)], b.left, (b.row+row)*b.stride+b.first+k, b.typ)
		}
	})
}

// arrangeColumns gives each thread whole slabs of some rows, which it fills a square at a time.
func (b *backward) arrangeColumns(s *backwardScratch) {
	const height = slabDepth // as many as a scratch slab holds a panel's depth of
	l, depth, size := b.linear, b.stretch.Cols, b.typ.Size()
	turned, down := view[byte](addressOf(s.slab[:]), 4*len(s.slab)), piecesOf(l.op.Rows, height)
	for i := b.workers.claim(); i < down*piecesOf(depth, slabDepth); i = b.workers.claim() {
		top, slab := i%down*height, i/down*slabDepth
		rows := min(height, l.op.Rows-top)
		for k := slab; k < min(slab+slabDepth, depth); k += simd.Panel {
			n := min(simd.Panel, depth-k)
			src := view[byte](b.left.Add(((b.first+k)*b.stride+b.row+top)*size), ((n-1)*b.stride+rows)*size)
			simd.Transpose(turned, src, size, n, rows, b.stride)
			for row := range rows {
				simd.Widen(l.inputAt(top+row, slab)[k-slab:][:n], turned[row*simd.Panel*size:], b.typ)
			}
		}
	}
}
