package cpu

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// groupOf is the number of columns that share a scale, in rows of that width.
func groupOf(q device.Quant, width int) int {
	if q.Group == 0 {
		return width
	}
	return q.Group
}

// applyScales turns a row of widened codes into values.
func applyScales(x []float32, q device.Quant, scales device.Ptr, scratch *[]float32) {
	simd.ScaleGroups(readFloats(grow(scratch, q.Scales(len(x))), scales, 0, q.ScaleType()), x, groupOf(q, len(x)))
}

// computeScales fills scales with those of a row, and returns them as they are stored.
func computeScales(scales, x []float32, q device.Quant, scratch *[]byte) []byte {
	simd.GroupMaxima(scales, x, groupOf(q, len(x)))
	if q.ScaleType() == dtype.F32 {
		for i, largest := range scales {
			scales[i] = q.Scale(largest)
		}
		return view[byte](addressOf(scales), 4*len(scales))
	}
	powers := grow(scratch, len(scales))
	for i, largest := range scales {
		powers[i] = byte(device.PowerScale(largest))
	}
	simd.Widen(scales, powers, dtype.E8M0)
	return powers
}
