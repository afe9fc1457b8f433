package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func products() (kernels []kernel) {
	for _, c := range []codec{f32, f16, bf16} {
		kernels = append(kernels,
			kernel{"product" + c.name, "o *operands", func(e *emitter) { e.product(c.weight()) }},
			kernel{"stream" + c.name, "o *streamOperands", func(e *emitter) { e.stream(c.weight(), e.tileRows, false) }},
		)
	}
	for _, w := range codeWeights {
		kernels = append(kernels,
			kernel{"expand" + w.name, "dst []float32, codes []byte, scales *scaleRow", func(e *emitter) { e.expand(w) }},
			kernel{"streamScaled" + w.name, "o *streamOperands", func(e *emitter) { e.stream(w, codeRows, true) }},
		)
		if w.name != e2m1.name {
			kernels = append(kernels, kernel{"stream" + w.name, "o *streamOperands", func(e *emitter) { e.stream(w, codeRows, false) }})
		}
	}
	return kernels
}

// product takes the rows a tile at a time, each through the whole depth. Between
// tiles the state is in the operands, which it uses up.
type product struct {
	record
	weight                             weight
	xStride, wStride, ahead, aheadStep reg.Register
}

func (e *emitter) product(weight weight) {
	o := record{e, "operands", e.pointee("o").Base}
	p := product{o, weight, o.get("xStride"), o.get("wStride"), o.get("ahead"), o.get("aheadStep")}
	p.while(p.field("rows"), p.tileRows, func() { p.pass(p.tileRows) })
	p.byRows(p.tileRows-1, p.pass)
}

// eachRow visits a tile's rows in one operand, and moves it on to the next tile.
func (p *product) eachRow(name string, rows int, visit func(row int, at operand.Mem)) {
	at := p.get(name)
	for row := range rows {
		visit(row, operand.Mem{Base: at})
		p.ADDQ(p.field(name+"Stride"), at)
	}
	p.MOVQ(at, p.field(name))
}

func (p *product) pass(rows int) {
	t := tile{emitter: p.emitter, weight: p.weight, xStride: p.xStride}
	p.eachRow("start", rows, func(_ int, at operand.Mem) { t.loadRow(at) })
	p.eachRow("x", rows, func(row int, at operand.Mem) {
		if row%3 == 0 {
			t.x = append(t.x, p.GP64())
			p.MOVQ(at.Base, t.x[row/3])
		}
	})
	w, depth := p.get("w"), p.get("depth")
	if rows == p.tileRows {
		p.denseSteps(&t, w, depth)
	}
	p.while(depth, 1, func() {
		t.step(operand.Mem{Base: w}, 0)
		t.prefetch(operand.Mem{Base: p.ahead})
		p.ADDQ(p.aheadStep, p.ahead)
		p.ADDQ(p.wStride, w)
		t.advance(1)
	})
	p.eachRow("dst", rows, t.storeRow)
}

// denseSteps is the loop in which a large product spends its time, with as little
// as can be beside the multiply-adds. It leaves the depth alone unless W is
// dense and one prefetch in each round keeps up.
func (p *product) denseSteps(t *tile, w, depth reg.Register) {
	const unroll = 4
	rowBytes, skip := p.weight.rowBytes(), p.label("skip")
	p.CMPQ(p.wStride, operand.I32(rowBytes))
	p.JNE(operand.LabelRef(skip))
	p.CMPQ(p.aheadStep, operand.I8(cacheLine/unroll))
	p.JG(operand.LabelRef(skip))
	next, inputBytes := p.get("x"), 4*unroll*p.tileRows // the next tile's inputs, if X is dense too
	p.while(depth, unroll, func() {
		for k := range unroll {
			t.step(operand.Mem{Base: w}, k)
		}
		p.PREFETCHT0(operand.Mem{Base: p.ahead})
		p.LEAQ(operand.Mem{Base: p.ahead, Index: p.aheadStep, Scale: unroll}, p.ahead)
		for line := 0; line < inputBytes; line += cacheLine {
			p.PREFETCHT0(operand.Mem{Base: next, Disp: line})
		}
		p.ADDQ(operand.I32(inputBytes), next)
		p.ADDQ(operand.I32(unroll*rowBytes), w)
		t.advance(unroll)
	})
	p.Label(skip)
}
