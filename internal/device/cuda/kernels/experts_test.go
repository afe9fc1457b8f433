//go:build linux && !static

package kernels

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// expertVariants has each path of a mixture's kernels, and of those for stored formats.
func expertVariants() []Variant {
	all := []Variant{{Name: "choose"}, {Name: "repack"}}
	for _, t := range device.Floats {
		all = append(all, Variant{Name: "activate", Type: t, Lean: true}, Variant{Name: "sum_experts", Type: t},
			Variant{Name: "matvec_stored", Type: t, Experts: t == dtype.BF16},
			Variant{Name: "activate_gradient", Type: t}, Variant{Name: "weight_gradient", Type: t}, Variant{Name: "cross_entropy", Type: t})
	}
	for _, v := range []Variant{
		{Type: dtype.BF16, WeightType: dtype.BF16}, {Type: dtype.F16, WeightType: dtype.I8},
		{Type: dtype.BF16, WeightType: dtype.FP8E4M3, Grouped: true}, {Type: dtype.BF16, WeightType: dtype.FP4E2M1, Grouped: true},
	} {
		all = append(all, Variant{Name: "matvec", Type: dtype.F32, WeightType: v.WeightType, Experts: true})
		v.Name, v.Experts = "matmul_experts", true
		all = append(all, v)
		v.Name, v.InputType, v.Bands = "matvec_tensor", v.Type, 1
		all = append(all, v)
		for _, v.Name = range []string{"arrange", "matmul_hopper"} {
			if v.Bands, v.Stages = 4<<(len(all)%3), 4; !v.WeightType.IsFloat() {
				all = append(all, v)
			}
		}
	}
	for i, v := range []Variant{
		{WeightType: dtype.U4, ScaleType: dtype.BF16, ZeroType: dtype.U4}, {WeightType: dtype.I8, ScaleType: dtype.F16, ZeroType: dtype.I8},
		{WeightType: dtype.U4, ScaleType: dtype.F16}, {WeightType: dtype.U5, ScaleType: dtype.I8, SuperType: dtype.F16, Mins: true},
		{WeightType: dtype.U6, ScaleType: dtype.I8, SuperType: dtype.F16, HalfRuns: true},
		{WeightType: dtype.FP4E2M1, ScaleType: dtype.FP8E4M3, SuperType: dtype.F32, HalfRuns: true},
	} {
		v.Type = []dtype.Type{dtype.BF16, dtype.F16}[i%2]
		tiled := v
		v.Name, v.InputType, v.Bands = "matvec_tensor", v.Type, 1<<(i%3)
		tiled.Name, tiled.Bands, tiled.Stages = "matmul_hopper", 8+i%3*8, 4
		all = append(all, v, tiled)
	}
	return all
}
