package cpu

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// gradients is the state of the ops of a layer's backward pass. Its products are a [matMul].
type gradients struct {
	repack       repack
	activate     activateGradient
	crossEntropy crossEntropyGradient
}

func (d *Device) runInputGradient(op *device.InputGradient) {
	m := d.startMatMul(&device.MatMul{Type: op.Type, M: op.Rows, N: op.W.Cols, K: op.W.Rows}, piecesOf(op.Rows, blockRows))
	m.weight, m.packed = panelsOf(op.W), true
	for i := range grow(&m.groups, d.workers.threads) {
		entries := m.weight.Entries(device.FieldScales) * simd.Panel
		grow(&m.groups[i].table.Scales, entries)
		grow(&m.groups[i].table.Offsets, entries)
	}
	m.add(op.Dst, op.Grad, 0, 0, op.Rows)
	m.multiply()
}

// unpackPanel returns so many of a weight's outputs, from one that begins a panel, for a
// panel's worth of its inputs: the lanes now run across those. Nothing dense outlives the cache.
func (m *matMul) unpackPanel(s *matMulScratch, groups *slabGroups, panel, output, depth int) ([]byte, dtype.Type) {
	w, input := &m.weight, panel*simd.Panel
	t, inputs := w.Type, min(simd.Panel, w.Cols-input)
	if w.quantized {
		w.findGroups(groups, input)
		if t, groups.padded = dtype.F32, min(groups.padded, simd.Panel); w.IndexedGroups == 0 {
			groups.first, groups.n = w.groupsAt(input, simd.Panel)
			for j, group := range groups.index[:groups.padded] {
				groups.index[j] = min(group, int32(groups.n-1))
			}
		}
	}
	size := t.Size()
	for at := 0; at < depth; at += simd.Panel {
		from := (output + at) / simd.Panel
		src := w.weights(from, input)
		if w.quantized {
			w.widen(s.slab[:], from, input, groups)
			for i := range inputs {
				row := s.slab[i*simd.Panel:][:simd.Panel]
				simd.Mul(row, row, w.factors(from))
			}
			src = view[byte](addressOf(s.slab[:]), 4*len(s.slab))
		}
		simd.Transpose(s.panels[at*simd.Panel*size:], src, size, inputs, simd.Panel, simd.Panel)
	}
	return s.panels[:depth*simd.Panel*size], t
}

func (d *Device) runWeightGradient(op *device.WeightGradient) {
	first, end := 0, op.Rows
	if op.Span != 0 {
		span := view[int32](op.Span, 2)
		first, end = int(span[0]), int(span[1])
	}
	m := d.startMatMul(&device.MatMul{Type: op.Type, M: op.Outputs, N: op.Inputs, K: end - first, TransposedA: true}, piecesOf(op.Outputs, blockRows))
	m.dstType, m.strideA, m.accumulate = dtype.F32, op.Stride, op.Accumulate
	m.add(op.Dst, op.Grad.Add(op.Type.Bytes(first*op.Stride)), op.X.Add(op.Type.Bytes(first*op.Inputs)), 0, op.Outputs)
	m.multiply()
}

// repack is a running [device.Repack].
type repack struct {
	workers *workers
	op      device.Repack
	dst     panels
	scratch []byte
}

type repackSpace struct {
	rows [2 * simd.Panel * slabDepth]byte
}

func (d *Device) runRepack(op *device.Repack) {
	if op.Rows*op.Dst.Cols == 0 {
		return
	}
	p, threads := &d.gradients.repack, d.workers.worth(op.Rows*op.Dst.Cols, 32<<10)
	p.workers, p.op, p.dst = d.workers, *op, panelsOf(op.Dst)
	growSpaces[repackSpace](&p.scratch, threads)
	d.workers.do(threads, p)
}

func (p *repack) run(thread int) {
	op, s, t, cols := &p.op, spaceOf[repackSpace](p.scratch, thread), p.dst.Type, p.dst.Cols
	first, size := op.First/simd.Panel, t.Size()
	p.workers.eachClaimed(piecesOf(op.First+op.Rows, simd.Panel)-first, simd.Panel*cols, func(i int) {
		panel := first + i
		top := panel * simd.Panel
		from, to := max(top, op.First), min(top+simd.Panel, op.First+op.Rows)
		if to == p.dst.Rows {
			clearLanes(p.dst.weights(panel, 0), to-top, size)
		}
		src := op.Src.Add(4 * (from - op.First) * cols)
		if t == dtype.F32 {
			simd.Transpose(p.dst.weights(panel, 0)[(from-top)*size:], view[byte](src, 4*(to-from)*cols), size, to-from, cols, cols)
			return
		}
		for k := 0; k < cols; k += slabDepth {
			depth := min(slabDepth, cols-k)
			for row := range to - from {
				simd.Narrow(s.rows[row*depth*size:][:depth*size], view[float32](src.Add(4*(row*cols+k)), depth), t)
			}
			simd.Transpose(p.dst.weights(panel, k)[(from-top)*size:], s.rows[:], size, to-from, depth, depth)
		}
	})
}
