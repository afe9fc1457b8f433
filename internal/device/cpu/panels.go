package cpu

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// panels is the layout of a weight: panels of simd.Panel outputs, one after
// another. A panel holds its outputs' weights for input 0, then for input 1, and
// so on, so a product reads it front to back. The last is filled out with zeros.
//
// A panel of codes begins with a header: a factor for each output, and then the
// outputs' scales, group by group. A product multiplies codes by the scales of
// their groups as it reads them, and each finished sum by its factor. That holds
// [simd.Shrinkage], the scale of a whole row, and a NaN if any code is one.
type panels struct {
	device.Matrix
	header, stride int // bytes
}

const factorBytes = 4 * simd.Panel

func panelsOf(m device.Matrix) panels {
	p := panels{Matrix: m, stride: m.Type.Bytes(simd.Panel * m.Cols)}
	if q := m.Quant(); q.Present() {
		p.header = piecesOf(factorBytes+q.ScaleType().Bytes(simd.Panel*q.Scales(m.Cols)), cacheLine) * cacheLine
		p.stride = p.header + piecesOf(p.stride, cacheLine)*cacheLine
	}
	return p
}

// MatrixBytes implements [device.Device].
func (d *Device) MatrixBytes(m device.Matrix) int {
	return piecesOf(m.Rows, simd.Panel) * panelsOf(m).stride
}

func (p *panels) quantised() bool { return p.header != 0 }

// at is where a panel's weights for input k lie.
func (p *panels) at(panel, k int) device.Ptr {
	return p.Data.Add(panel*p.stride + p.header + p.Type.Bytes(k*simd.Panel))
}

// weights is a panel from input k on.
func (p *panels) weights(panel, k int) []byte {
	return view[byte](p.at(panel, k), p.Type.Bytes((p.Cols-k)*simd.Panel))
}

func (p *panels) factors(panel int) []float32 {
	return view[float32](p.Data.Add(panel*p.stride), simd.Panel)
}

// storedScales is every scale of a panel.
func (p *panels) storedScales(panel int) []byte {
	return view[byte](p.Data.Add(panel*p.stride+factorBytes), p.header-factorBytes)
}

// run is the number of inputs from k on that share their scales, and those
// scales, which are nil if the factors hold them.
func (p *panels) run(panel, k int, scratch *[simd.Panel]float32) (int, *[simd.Panel]float32) {
	if p.Group == 0 {
		return p.Cols - k, nil
	}
	group, scaleType := k/p.Group, dtype.F32
	if p.Type == dtype.FP4E2M1 {
		scaleType = dtype.E8M0
	}
	scales := readFloats(scratch[:], p.Data.Add(panel*p.stride+factorBytes), group*simd.Panel, scaleType)
	return min((group+1)*p.Group, p.Cols) - k, (*[simd.Panel]float32)(scales)
}

// widen fills slab with a panel's weights from input k on.
func (p *panels) widen(slab []float32, panel, k int) {
	if !p.quantised() {
		simd.Widen(slab, p.weights(panel, k), p.Type)
		return
	}
	var scratch [simd.Panel]float32
	for len(slab) > 0 {
		n, scales := p.run(panel, k, &scratch)
		n = min(n, len(slab)/simd.Panel)
		simd.Expand(slab[:n*simd.Panel], p.weights(panel, k), p.Type, scales)
		slab, k = slab[n*simd.Panel:], k+n
	}
}
