package cpu

import (
	"fmt"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// A weight is packed as panels of simd.Panel outputs, one after another. A
// panel holds its outputs' weights for input 0, then for input 1, and so on, so
// a product reads it front to back. The last panel is filled out with zeros.

// products is the state of the ops that use packed weights.
type products struct {
	packing packing
	linear  linear
	embed   embed
	operand []byte // the right side of a MatMul, packed
}

// MatrixBytes implements [device.Device].
func (d *Device) MatrixBytes(m device.Matrix) int {
	return piecesOf(m.Rows, simd.Panel) * simd.Panel * m.Cols * m.Type.Size()
}

// panelOf is the bytes of one panel of m.
func panelOf(m *device.Matrix, panel int) []byte {
	bytes := simd.Panel * m.Cols * m.Type.Size()
	return view[byte](m.Data.Add(panel*bytes), bytes)
}

// LoadMatrix implements [device.Device].
func (d *Device) LoadMatrix(dst device.Matrix, row int, src device.HostMatrix) {
	if d.fault != nil || src.Rows == 0 || src.Cols == 0 {
		return
	}
	p := &d.products.packing
	*p = packing{workers: d.workers, dst: dst, row: row, src: src}
	p.first, p.end = row/simd.Panel, piecesOf(row+src.Rows, simd.Panel)
	// A thread takes long runs of panels, or two would wait on one page fault.
	panels := p.end - p.first
	threads := d.workers.worth(src.Rows*src.Cols, 32<<10)
	p.step = min(piecesOf(panels, threads), piecesOf(4<<20, len(panelOf(&dst, 0))))
	d.workers.do(threads, p)
	p.src.Data = nil
}

// packing is one call of LoadMatrix.
type packing struct {
	workers          *workers
	dst              device.Matrix
	src              device.HostMatrix
	row              int
	first, end, step int // the panels that it touches, and how many are claimed at once
}

func (p *packing) run(int) {
	for {
		first := p.first + p.workers.claim()*p.step
		if first >= p.end {
			return
		}
		for panel := first; panel < min(first+p.step, p.end); panel++ {
			p.fill(panel)
		}
	}
}

func (p *packing) fill(panel int) {
	size, top := p.dst.Type.Size(), panel*simd.Panel
	from, to := max(top, p.row), min(top+simd.Panel, p.row+p.src.Rows)
	dst := panelOf(&p.dst, panel)
	if from == top && top+simd.Panel > p.dst.Rows {
		clear(dst)
	}
	dst, src := dst[(from-top)*size:], p.src.Data[(from-p.row)*p.src.RowStride*size:]
	if p.src.ColStride == 1 {
		simd.Transpose(dst, src, size, to-from, p.src.Cols, p.src.RowStride)
		return
	}
	for k := range p.src.Cols {
		copy(dst[k*simd.Panel*size:], src[k*p.src.ColStride*size:][:(to-from)*size])
	}
}

// runMatMul packs each right side as a weight, which costs little beside the
// product and leaves one kind of product to tune.
func (d *Device) runMatMul(op *device.MatMul) {
	if op.M == 0 || op.N == 0 {
		return
	}
	size := op.Type.Size()
	w := device.Matrix{Type: op.Type, Rows: op.N, Cols: op.K}
	w.Data = addressOf(growAligned(&d.products.operand, d.MatrixBytes(w)))
	for i := range op.Batch {
		b := view[byte](op.B.Add(i*op.K*op.N*size), op.K*op.N*size)
		d.LoadMatrix(w, 0, device.HostMatrix{Data: b, Rows: op.N, Cols: op.K, RowStride: 1, ColStride: op.N})
		d.runLinear(&device.Linear{
			Dst: op.Dst.Add(i * op.M * op.N * size), X: op.A.Add(i * op.M * op.K * size),
			W: w, Type: op.Type, DstType: op.Type, Rows: op.M,
		})
	}
}

func (d *Device) runPack(op *device.Pack) {
	d.fail(fmt.Errorf("the CPU has no products with weights of %v", op.Dst.Type))
}
