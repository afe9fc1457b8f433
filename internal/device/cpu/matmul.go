package cpu

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// matMul is a running [device.MatMul] or [device.GroupedMatMul]. It has the blocks and
// the kernel of a [linear], and so its bits, but reads both sides where they lie: at
// most a block's slab is rearranged at a time, in the cache.
type matMul struct {
	workers *workers
	op      device.MatMul // for its type, sizes and transposes
	blocks  []rowBlock
	cuts    int // ranges of panels to each block of rows, which threads claim
	scratch []*matMulScratch
}

// A rowBlock is at most blockRows rows of one product.
type rowBlock struct {
	dst, a, b device.Ptr
	rows      int
}

type matMulScratch struct {
	sums [blockRows * blockPanels * simd.Panel]float32
	x    [blockRows * slabDepth]float32
	slab [slabDepth * simd.Panel]float32
	// Parts of either side, in its own type.
	panels [4 * blockPanels * (slabDepth + 1) * simd.Panel]byte
	rows   [4 * simd.Panel * slabDepth]byte
}

// streamDepth is how many rows of a K×N matrix are read side by side when it has
// to come from memory. A core can follow that many streams.
const streamDepth = 16

func (d *Device) runMatMul(op *device.MatMul) {
	m := d.startMatMul(op, op.Batch*piecesOf(op.M, blockRows))
	for i := range op.Batch {
		b := op.B
		if !op.SharedB {
			b = b.Add(op.Type.Bytes(i * op.K * op.N))
		}
		m.add(op.Dst.Add(op.Type.Bytes(i*op.M*op.N)), op.A.Add(op.Type.Bytes(i*op.M*op.K)), b, 0, op.M)
	}
	m.multiply()
}

func (d *Device) runGroupedMatMul(op *device.GroupedMatMul) {
	m := d.startMatMul(&device.MatMul{Type: op.Type, M: op.M, N: op.N, K: op.K, TransposedB: op.TransposedB}, op.Groups+op.M/blockRows)
	offsets, first := view[int32](op.Offsets, op.Groups+1), 0
	for i, offset := range offsets {
		end := int(offset)
		if end < first || end > op.M {
			d.fail(&device.BadIndex{Kind: device.GroupOffset, Index: end, Size: op.M})
			return
		}
		if i > 0 && end > first {
			m.add(op.Dst, op.A, op.B.Add(op.Type.Bytes((i-1)*op.K*op.N)), first, end)
		}
		first = end
	}
	rowBytes := op.Type.Bytes(op.N)
	dst := view[byte](op.Dst, op.M*rowBytes)
	clear(dst[:int(offsets[0])*rowBytes])
	clear(dst[first*rowBytes:])
	m.multiply()
}

// startMatMul makes all the room that any offsets could need, so that no replay allocates.
func (d *Device) startMatMul(op *device.MatMul, blocks int) *matMul {
	m := &d.matMul
	m.workers, m.op, m.blocks = d.workers, *op, grow(&m.blocks, blocks)[:0]
	for len(m.scratch) < d.workers.threads {
		var one []matMulScratch
		m.scratch = append(m.scratch, &grow(&one, 1)[0])
	}
	return m
}

// add lists the rows from first up to end of one product.
func (m *matMul) add(dst, a, b device.Ptr, first, end int) {
	op := &m.op
	rowStride := op.K
	if op.TransposedA {
		rowStride = 1
	}
	for first < end {
		rows := nextBlockRows(end-first, blockRows)
		m.blocks = append(m.blocks, rowBlock{dst.Add(op.Type.Bytes(first * op.N)), a.Add(op.Type.Bytes(first * rowStride)), b, rows})
		first += rows
	}
}

func (m *matMul) multiply() {
	rows, panels := 0, piecesOf(m.op.N, simd.Panel)
	for _, b := range m.blocks {
		rows += max(b.rows, fetchRows)
	}
	if rows == 0 || panels == 0 {
		return
	}
	threads := m.workers.worth(rows*m.op.N*m.op.K, productGrain)
	// Few rows want long runs of memory, and many want every thread busy to the end.
	m.cuts = min(panels, threads*min(max(rows/len(m.blocks)/32, 1), piecesOf(panels, threads*blockPanels)))
	if len(m.blocks) >= 8*threads {
		m.cuts = 1
	}
	m.workers.do(threads, m)
}

func (m *matMul) run(thread int) {
	panels := piecesOf(m.op.N, simd.Panel)
	for unit := m.workers.claim(); unit < len(m.blocks)*m.cuts; unit = m.workers.claim() {
		b, cut := &m.blocks[unit/m.cuts], unit%m.cuts
		step, depth := m.blocking(b.rows)
		for first, end := cut*panels/m.cuts, (cut+1)*panels/m.cuts; first < end; first += step {
			m.block(m.scratch[thread], b, first, min(first+step, end), depth)
		}
	}
}

// blocking is the panels and the depth that so many rows take at once. The fewer they are,
// the more it matters to read the matrix in long runs.
func (m *matMul) blocking(rows int) (panels, depth int) {
	switch {
	case m.op.TransposedB:
		return min(piecesOf(rows, 8), blockPanels), slabDepth
	case rows <= simd.TileRows():
		return blockRows * blockPanels / rows, streamDepth
	case rows <= blockRows/4:
		return 4 * blockPanels, 4 * blockPanels // so that each panel can fetch one of the next rows
	}
	return blockPanels, slabDepth
}

// block makes some panels of a block's results, so much of the depth at a time.
func (m *matMul) block(s *matMulScratch, b *rowBlock, first, end, depth int) {
	op, size := &m.op, m.op.Type.Size()
	sums := func(panel int) []float32 { return s.sums[(panel-first)*b.rows*simd.Panel:] }
	clear(s.sums[:(end-first)*b.rows*simd.Panel])
	p := simd.Product{Rows: b.rows, XStride: slabDepth, StartStride: simd.Panel, DstStride: simd.Panel}
	// An N×K matrix is read across the grain, so the panels after these are fetched in order.
	ahead := b.b.Add(end * simd.Panel * op.K * size)
	for k := 0; k < op.K; k += depth {
		if k%slabDepth == 0 {
			m.readInputs(s, b, k)
		}
		p.X, p.Depth = s.x[k%slabDepth:], min(depth, op.K-k)
		w, copied := view[byte](b.b, op.K*op.N*size), end // the first panel that is copied
		if !op.TransposedB {
			if copied = first; depth == streamDepth {
				copied = min(end, op.N/simd.Panel)
			}
			m.copyPanels(s, w[k*op.N*size:], copied, end, p.Depth)
		}
		for panel := first; panel < end; panel++ {
			p.WStride, p.Type = simd.Panel, op.Type
			switch {
			case op.TransposedB:
				p.W = m.transposePanel(s, w[k*size:], panel, p.Depth)
				p.Ahead[0], p.AheadBytes = uintptr(ahead), len(p.W)
				ahead = ahead.Add(len(p.W))
			case panel < copied:
				p.W, p.WStride = w[(k*op.N+panel*simd.Panel)*size:], op.N
			default:
				p.W = s.panels[(panel-copied)*(p.Depth+1)*simd.Panel*size:]
				p.Ahead[0] = uintptr(b.b.Add(((k+depth+panel-first)*op.N + first*simd.Panel) * size))
				p.AheadBytes = (end - first) * simd.Panel * size
			}
			if op.Type != dtype.F32 && b.rows > widenTiles*simd.TileRows() {
				simd.Widen(s.slab[:p.Depth*simd.Panel], p.W, op.Type)
				p.W, p.Type = view[byte](addressOf(s.slab[:]), 4*len(s.slab)), dtype.F32
			}
			p.Start, p.Dst = sums(panel), sums(panel)
			p.Run()
		}
	}
	for row := range b.rows {
		for panel := first; panel < end; panel++ {
			col := panel * simd.Panel
			narrowTo(b.dst, row*op.N+col, sums(panel)[row*simd.Panel:][:min(simd.Panel, op.N-col)], op.Type)
		}
	}
}

// readInputs fills x with the slab of a block's rows that begins at input k.
func (m *matMul) readInputs(s *matMulScratch, b *rowBlock, k int) {
	op, size := &m.op, m.op.Type.Size()
	depth := min(slabDepth, op.K-k)
	if !op.TransposedA {
		for row := range b.rows {
			widenFrom(s.x[row*slabDepth:][:depth], b.a, row*op.K+k, op.Type)
		}
		return
	}
	for at := 0; at < depth; at += simd.Panel {
		n := min(simd.Panel, depth-at)
		simd.Transpose(s.panels[:], view[byte](b.a.Add((k+at)*op.M*size), ((n-1)*op.M+b.rows)*size), size, n, b.rows, op.M)
		for row := range b.rows {
			simd.Widen(s.x[row*slabDepth+at:][:n], s.panels[row*simd.Panel*size:], op.Type)
		}
	}
}

// copyPanels makes some panels of the first rows of a K×N matrix dense. A spare row
// between them keeps them in different sets of the cache. Columns past N hold zeros.
func (m *matMul) copyPanels(s *matMulScratch, w []byte, first, end, depth int) {
	const piece = 2 * simd.Panel
	size := m.op.Type.Size()
	width, rowBytes := simd.Panel*size, m.op.N*size
	for k := 0; k < depth && first < end; k++ {
		src := w[k*rowBytes+first*width : k*rowBytes+min(end*width, rowBytes)]
		for at := k * width; len(src) > 0; at, src = at+(depth+1)*width, src[min(width, len(src)):] {
			dst := s.panels[at:][:width]
			if len(src) < width {
				clear(dst[copy(dst, src):])
				continue
			}
			for i := 0; i < width; i += piece {
				line := [piece]byte(src[i:]) // by way of a local, which needs no call
				*(*[piece]byte)(dst[i:]) = line
			}
		}
	}
}

// transposePanel returns a panel of the first columns of an N×K matrix. Its rows are copied
// first: a power of two apart, they would push each other out of the cache.
func (m *matMul) transposePanel(s *matMulScratch, w []byte, panel, depth int) []byte {
	size := m.op.Type.Size()
	rows, width := min(simd.Panel, m.op.N-panel*simd.Panel), depth*size
	for row := range rows {
		copy(s.rows[row*width:][:width], w[(panel*simd.Panel+row)*m.op.K*size:])
	}
	clear(s.rows[rows*width : simd.Panel*width])
	simd.Transpose(s.panels[:], s.rows[:], size, simd.Panel, depth, depth)
	return s.panels[:simd.Panel*width]
}
