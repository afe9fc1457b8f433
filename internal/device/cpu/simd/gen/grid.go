package main

import "github.com/mmcloughlin/avo/operand"

// grids follows addStepsPortable in package simd.
func grids() []kernel {
	return []kernel{{"addSteps", "dst []int64, src []float32, offset float64, largest *uint32", func(e *emitter) {
		offset, mask, largest := e.scalar64("offset"), e.bits(magnitude), e.broadcast(e.pointee("largest"))
		e.blocks([]array{{"dst", 64}, {"src", 32}}, e.lanes, func(_ int, at []operand.Mem) {
			e.VPMAXUD(e.and(mask, at[1]), largest, largest)
			for i := 0; i < e.lanes; i += e.lanes / 2 {
				shifted := e.binary(e.VADDPD, e.unary(e.VCVTPS2PD, at[1].Offset(4*i)), offset)
				total := at[0].Offset(8 * i)
				e.VMOVUPS(e.binary(e.VPADDQ, e.binary(e.VPSUBQ, shifted, offset), total), total)
			}
		})
		e.VMOVSS(e.fold(largest, e.maxUint).AsX(), e.pointee("largest"))
	}}}
}
