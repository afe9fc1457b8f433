//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/kernels"
	"github.com/weft/weft/internal/element"
)

// storedOf lays out a weight that is not [device.Matrix.Simple], one plane after another, and returns its size.
func storedOf(m device.Matrix) (s kernels.Stored, bytes int) {
	f, packs, bits := m.Format(), ceil(m.Cols, 8), element.Of(m.Type).Bits
	take := func(n int) (at device.Ptr) {
		if n > 0 {
			at, bytes = m.Data.Add(bytes), bytes+ceil(n, vectorBytes)*vectorBytes
		}
		return at
	}
	plane := func(t dtype.Type, size, rows, entries int) kernels.Plane {
		return kernels.Plane{Data: take(rows * entries * size), Entries: entries, Size: int32(size), Type: t}
	}
	s = kernels.Stored{Group: int32(f.Group), Super: int32(f.Super), Phase: int32(m.Phase), Zero: int32(f.Zero)}
	if f.Group != 0 {
		s.GroupPhase, s.PerGroup = int32(m.Phase%f.Group), uint32(ceil(8<<32, f.Group))
	}
	if f.Super != 0 {
		s.PerSuper = uint32(ceil(8<<32, f.Super))
	}
	// A pack's entry has as many bytes as each of its codes has bits there.
	s.Fields[device.FieldCodes], s.HighBits = plane(m.Type, bits/4*4, m.Rows, packs), plane(0, bits%4, m.Rows, packs)
	for field := device.FieldScales; field < device.NumFields; field++ {
		if t := f.TypeOf(field); t != 0 {
			s.Fields[field] = plane(t, t.Size(), ceil(m.Rows, kernels.StoredBand)*kernels.StoredBand, m.Entries(field))
		}
	}
	s.Index = take(m.IndexBytes())
	return s, bytes
}

func (w *work) packStored(op *device.Pack) {
	if op.Rows == 0 || op.Dst.Cols == 0 {
		return
	}
	arg := kernels.PackCodes{First: op.First, Rows: op.Rows, Cols: op.Dst.Cols}
	arg.Dst, _ = storedOf(op.Dst)
	for field, src := range op.Fields() {
		arg.Fields[field] = *src
	}
	if bytes := op.Dst.IndexBytes(); bytes > 0 {
		w.copyRows(arg.Dst.Index, op.Index, 1, bytes, bytes)
	}
	launch(w, kernels.Variant{Name: "pack_codes"}, cells(op.Rows, op.Dst.Cols), &arg)
}

// withStoredFormat has a variant know a weight's format, and reports whether weight_row_stored.cuh can read it.
func withStoredFormat(v *kernels.Variant, m *device.Matrix) bool {
	// The most that, with a zero point, stays exact in the low bits of a bf16.
	const maxZero = 64
	f, narrow, run := m.Format(), element.Of(m.Type).Bits < 8, device.MinGroup
	if narrow {
		run *= 2
	}
	v.ScaleType, v.ZeroType, v.SuperType, v.Mins, v.HalfRuns = f.Scales, f.Zeros, f.SuperScales, f.Mins != 0, (f.Group|m.Phase)%run != 0
	inRuns := m.Cols%run == 0 && m.Phase%device.MinGroup == 0 && (f.Super == 0 || (f.Super|m.Phase)%run == 0)
	// Its places in a plane have 32 bits, and it divides by multiplying.
	small := max(m.Rows+kernels.StoredBand, f.Period()/8)*((m.Phase+m.Cols)/8+2) < 1<<32
	return f.IndexedGroups == 0 && inRuns && small && (!narrow || f.Zeros != dtype.I8 && f.Zero >= 0 && f.Zero <= maxZero)
}

func (w *work) dequantize(arg *kernels.Dequantize) {
	launch(w, kernels.Variant{Name: "dequantize"}, cells(arg.Embed.Count, max(arg.Embed.Cols, 1)), arg)
}
