package cpu

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// A product is cut up to suit the caches. No cut changes a bit: see
// [simd.Product].
const (
	// slabDepth is how much of a panel is used at once. Widened, such a slab
	// takes most of a level 1 cache.
	slabDepth = 192
	// A block is at most blockRows by blockPanels. Its running sums and one
	// slab's worth of its inputs share the level 2 cache. The rows are whole
	// tiles of every instruction set.
	blockRows   = 264
	blockPanels = 8
	// batchRows bounds the copy that is made of the input.
	batchRows = 4 * blockRows
	// Beyond widenTiles tiles of rows, it pays to widen a slab beforehand.
	widenTiles = 4
	// Fetching a weight takes about as long as using it for fetchRows rows.
	fetchRows = 4
	// productGrain is the multiply-adds that are worth a thread.
	productGrain = 64 << 10
)

// nextBlockRows is the first of the even blocks that so many rows are cut into.
func nextBlockRows(rows, most int) int {
	return min(roundUp(piecesOf(rows, piecesOf(rows, most)), simd.TileRows()), rows)
}

// product is some rows times one weight.
type product struct {
	op    device.Linear
	w     panels
	x     []float32 // the input: by rows for a stream, and otherwise see inputAt
	order []int32   // the row of Dst that each result goes to, or nil for its own
	adds  bool      // blocks begin from what Dst holds, which is float32

	panels, rounds int // the second in a stream or in dots
	dots
}

// linear is a running [device.Linear], of at most batchRows rows.
type linear struct {
	product
	workers *workers
	phase   func(*linear, *linearScratch)

	// Threads claim units, which are ranges of rows by ranges of panels.
	rowsPerUnit          int
	rowUnits, panelUnits int
	// Or, in a stream, they claim rounds.
	shares shares

	input   []float32
	bytes   []simd.DotInputs
	scratch []linearScratch // for each thread
}

type linearScratch struct {
	thread      int
	groupScales [simd.StreamPanels][]float32
	groups      slabGroups
	tables      *simd.DotTables
	streamed    *simd.StreamSums
	slab, sums  []float32
	row, scales []float32 // of a quantised input
	exactScratch
}

func (d *Device) runLinear(op *device.Linear) {
	if op.W.Rows == 0 {
		return
	}
	l := d.startLinear(op, op.Rows)
	for left := op.Rows; left > 0; left -= l.op.Rows {
		l.op.Rows = piecesOf(left, piecesOf(left, batchRows))
		l.start()
		l.op.X, l.op.Scales = l.rowAt(l.op.Rows)
		l.op.Dst = l.op.Dst.Add(l.op.Rows * op.W.Rows * op.DstType.Size())
	}
	d.finishLinear()
}

func (d *Device) startLinear(op *device.Linear, rows int) *linear {
	l := &d.linear
	if l.workers == nil {
		l.workers, l.scratch = d.workers, make([]linearScratch, d.workers.threads)
		for i := range l.scratch {
			s := &l.scratch[i]
			s.thread, s.streamed, s.tables = i, new(simd.StreamSums), new(simd.DotTables)
			s.slab = growAligned(&s.slab, slabDepth*simd.Panel)
			s.sums = growAligned(&s.sums, blockRows*blockPanels*simd.Panel)
		}
	}
	l.op, l.w, l.panels = *op, panelsOf(op.W), piecesOf(op.W.Rows, simd.Panel)
	l.planDots(rows)
	l.reserve()
	return l
}

// reserve makes room on every thread, so that one which sat out a program's first
// replay does not allocate in a later one.
func (l *linear) reserve() {
	if !l.op.Quant.Present() && !l.w.quantized && l.op.Rows <= simd.TileRows() {
		return
	}
	entries := l.w.Entries(device.FieldScales) * simd.Panel
	for i := range l.scratch {
		s := &l.scratch[i]
		grow(&s.groups.table.Scales, entries)
		grow(&s.groups.table.Offsets, entries)
		grow(&s.row, l.w.Cols)
		grow(&s.scales, l.op.Quant.Scales(l.w.Cols))
		for j := range s.groupScales {
			grow(&s.groupScales[j], entries)
		}
	}
}

// rowAt locates a row of the input, and its scales if it has any.
func (l *product) rowAt(row int) (x, scales device.Ptr) {
	op, q := &l.op, l.op.Quant
	if !q.Present() {
		return op.X.Add(op.Type.Bytes(row * op.W.Cols)), 0
	}
	return op.X.Add(q.Codes.Bytes(row * op.W.Cols)), op.Scales.Add(q.ScaleType().Bytes(row * q.Scales(op.W.Cols)))
}

// readRows is [readFloats] for whole rows of the input.
func (l *product) readRows(scratch *[]float32, s *linearScratch, first, rows int) []float32 {
	depth, q := l.op.W.Cols, l.op.Quant
	x := grow(scratch, rows*depth)
	if !q.Present() {
		return readFloats(x, l.op.X, first*depth, l.op.Type)
	}
	widenFrom(x, l.op.X, first*depth, q.Codes)
	for r := range rows {
		_, scales := l.rowAt(first + r)
		applyScales(x[r*depth:][:depth], q, scales, &s.scales)
	}
	return x
}

func (l *linear) start() {
	rows, depth := l.op.Rows, l.op.W.Cols
	weights := depth * l.op.W.Rows
	threads := l.workers.worth(max(rows, fetchRows)*weights, productGrain)
	if l.digits > 0 {
		l.startDots(threads)
		return
	} else if l.streams(rows) {
		l.startStreams(threads)
		return
	}
	l.x = growAligned(&l.input, roundUp(depth, slabDepth)*rows)
	l.do(l.workers.worth(rows*depth, 16<<10), (*linear).arrange)
	l.startBlocks(threads)
}

// startBlocks multiplies an input that has been arranged.
func (l *linear) startBlocks(threads int) {
	rows, tile := l.op.Rows, simd.TileRows()
	// A unit is one block, or several if it has few rows. It is smaller where
	// that keeps every thread busy to the end.
	enough := threads * min(max(rows/16, 1), 4)
	l.rowUnits = piecesOf(rows, blockRows)
	l.panelUnits = max(piecesOf(l.panels, blockPanels*max(1, 32/rows)), piecesOf(enough, l.rowUnits))
	l.panelUnits = min(l.panels, roundUp(l.panelUnits, threads))
	l.rowUnits = max(l.rowUnits, min(enough/l.panelUnits, rows/(widenTiles*tile)))
	l.rowsPerUnit = roundUp(piecesOf(rows, l.rowUnits), tile)
	l.rowUnits = piecesOf(rows, l.rowsPerUnit)
	l.do(threads, (*linear).multiply)
}

func (l *linear) do(threads int, phase func(*linear, *linearScratch)) {
	l.phase = phase
	l.workers.do(threads, l)
}

func (l *linear) run(thread int) { l.phase(l, &l.scratch[thread]) }

// arrange copies the input into the order in which it will be read. Rows that
// are a power of two apart would otherwise crowd into a few sets of each cache.
func (l *linear) arrange(s *linearScratch) {
	const step = 16
	for first := l.workers.claim() * step; first < l.op.Rows; first = l.workers.claim() * step {
		for r := first; r < min(first+step, l.op.Rows); r++ {
			l.arrangeRow(r, l.readRows(&s.row, s, r, 1))
		}
	}
}

func (l *product) arrangeRow(row int, x []float32) {
	for k := 0; k < len(x); k += slabDepth {
		copy(l.inputAt(row, k)[:slabDepth], x[k:])
	}
}

// inputAt is x from the start of a slab in a row.
func (l *product) inputAt(row, k int) []float32 {
	return l.x[k*l.op.Rows+row*slabDepth:]
}

func (l *linear) multiply(s *linearScratch) {
	for unit := l.workers.claim(); unit < l.rowUnits*l.panelUnits; unit = l.workers.claim() {
		row, i := unit/l.panelUnits*l.rowsPerUnit, unit%l.panelUnits
		first, end := i*l.panels/l.panelUnits, (i+1)*l.panels/l.panelUnits
		for ; first < end; first += blockPanels {
			l.block(s, row, min(l.rowsPerUnit, l.op.Rows-row), first, min(first+blockPanels, end))
		}
	}
}

// block takes many rows through each slab while it is in the cache, and uses
// those rows' inputs for several panels.
func (l *product) block(s *linearScratch, row, rows, first, end int) {
	w := &l.w
	p := simd.Product{XStride: slabDepth, WStride: simd.Panel, Rows: rows, Type: w.Type}
	for k := 0; k == 0 || k < w.Cols; k += slabDepth {
		if p.Depth = min(slabDepth, w.Cols-k); p.Depth > 0 {
			if p.X = l.inputAt(row, k); w.quantized {
				w.findGroups(&s.groups, k)
			}
		}
		for panel := first; panel < end; panel++ {
			p.W = w.weights(panel, k)
			if w.quantized || w.Type != dtype.F32 && rows > widenTiles*simd.TileRows() {
				if p.Depth > 0 {
					w.widen(s.slab, panel, k, &s.groups)
				}
				p.W, p.Type = view[byte](addressOf(s.slab), 4*len(s.slab)), dtype.F32
			}
			// Fetch the slab that comes next.
			next := w.at(panel+1, k)
			if panel+1 == end {
				next = w.at(first, k+slabDepth)
				if k+slabDepth >= w.Cols {
					next = w.at(end, 0)
				}
			}
			p.Ahead[0], p.AheadBytes = uintptr(next), w.Type.Bytes(slabDepth*simd.Panel)
			at := (panel - first) * rows * simd.Panel
			if l.op.Unit == 0 {
				l.accumulate(p, s.sums[at:], row, panel, k)
			} else {
				l.accumulateExactly(&s.exactScratch, p, s.sums[at:], grow(&s.totals, len(s.sums))[at:], row, panel, k)
			}
		}
	}
}

// accumulate runs the part of a panel's product that begins at input k. Between
// parts the chains wait in sums.
func (l *product) accumulate(p simd.Product, sums []float32, row, panel, k int) {
	op := &l.op
	p.Start, p.StartStride, p.Dst, p.DstStride = sums, simd.Panel, sums, simd.Panel
	var bias [simd.Panel]float32
	if k == 0 && l.adds {
		for r := range p.Rows {
			copy(sums[r*simd.Panel:], view[float32](op.Dst.Add(4*l.resultAt(row+r, panel)), l.width(panel)))
		}
	} else if k == 0 {
		l.begin(&bias, panel)
		p.Start, p.StartStride = bias[:], 0
	}
	switch {
	case k+p.Depth < op.W.Cols:
		p.Run()
	case l.width(panel) == simd.Panel && op.DstType == dtype.F32 && !l.w.quantized && l.order == nil:
		p.Dst, p.DstStride = view[float32](op.Dst, op.Rows*op.W.Rows)[row*op.W.Rows+panel*simd.Panel:], op.W.Rows
		p.Run()
	default:
		p.Run()
		for r := range p.Rows {
			l.finish(sums[r*simd.Panel:], row+r, panel)
		}
	}
}

// width is the number of outputs in a panel.
func (l *product) width(panel int) int { return min(simd.Panel, l.op.W.Rows-panel*simd.Panel) }

// bias is a panel's, of which there may be none.
func (l *product) bias(panel int) []float32 {
	if l.op.Bias == 0 {
		return nil
	}
	return view[float32](l.op.Bias.Add(4*panel*simd.Panel), l.width(panel))
}

// begin starts a panel's chains: from the bias, unless they are yet to be scaled.
func (l *product) begin(sums *[simd.Panel]float32, panel int) {
	clear(sums[:])
	if !l.w.quantized {
		copy(sums[:], l.bias(panel))
	}
}

// resultAt is the element of Dst at which a row of a panel's results begins.
func (l *product) resultAt(row, panel int) int {
	if l.order != nil {
		row = int(l.order[row])
	}
	return row*l.w.Rows + panel*simd.Panel
}

// finish stores one row of a panel's results.
func (l *product) finish(sums []float32, row, panel int) {
	at, sums := l.resultAt(row, panel), sums[:l.width(panel)]
	if l.w.quantized {
		simd.Mul(sums, sums, l.w.factors(panel))
		if l.op.Bias != 0 {
			simd.Add(sums, sums, l.bias(panel))
		}
	}
	if l.op.DstType == dtype.F32 {
		copy(view[float32](l.op.Dst.Add(4*at), len(sums)), sums)
	} else {
		narrowTo(l.op.Dst, at, sums, l.op.DstType)
	}
}
