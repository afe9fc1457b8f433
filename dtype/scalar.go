package dtype

import "math"

const (
	magnitude = 0x7fffffff // every bit of a float32 but its sign
	infinity  = 0x7f800000
)

// Float16 is an IEEE 754 half-precision value.
type Float16 uint16

// ToFloat16 rounds f to nearest even. Values beyond the range become infinite.
func ToFloat16(f float32) Float16 {
	bits := math.Float32bits(f)
	sign := bits >> 16 & 0x8000
	if bits&magnitude > infinity {
		return Float16(sign | 0x7e00)
	}
	return Float16(sign | min(narrow(bits&magnitude, 10, 15), 0x7c00))
}

// Float32 widens h exactly.
func (h Float16) Float32() float32 {
	sign, code := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	if code >= 0x7c00 {
		return math.Float32frombits(sign | infinity | code<<13)
	}
	return math.Float32frombits(sign | widen(code, 10, 15))
}

// BFloat16 is the upper half of a float32.
type BFloat16 uint16

// ToBFloat16 rounds f to nearest even. Values beyond the range become infinite.
func ToBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if bits&magnitude > infinity {
		return BFloat16(bits>>16 | 0x40) // rounding could carry a NaN into infinity or zero
	}
	return BFloat16(shiftEven(bits, 16))
}

// Float32 widens b exactly.
func (b BFloat16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// Float8E4M3 has 4 exponent and 3 fraction bits, no infinity, and a largest
// value of 448.
type Float8E4M3 uint8

// ToFloat8E4M3 rounds f to nearest even. Values beyond the range, infinities
// too, become ±448.
func ToFloat8E4M3(f float32) Float8E4M3 {
	bits := math.Float32bits(f)
	if bits&magnitude > infinity {
		return 0x7f
	}
	return Float8E4M3(bits>>24&0x80 | min(narrow(bits&magnitude, 3, 7), 0x7e))
}

// Float32 widens q exactly.
func (q Float8E4M3) Float32() float32 {
	if q&0x7f == 0x7f {
		return float32(math.NaN())
	}
	return math.Float32frombits(uint32(q&0x80)<<24 | widen(uint32(q&0x7f), 3, 7))
}

// Float8E5M2 is the upper half of a [Float16]. Its largest finite value is 57344.
type Float8E5M2 uint8

// ToFloat8E5M2 rounds f to nearest even. Values beyond the range, infinities
// too, become ±57344.
func ToFloat8E5M2(f float32) Float8E5M2 {
	bits := math.Float32bits(f)
	if bits&magnitude > infinity {
		return 0x7f
	}
	return Float8E5M2(bits>>24&0x80 | min(narrow(bits&magnitude, 2, 15), 0x7b))
}

// Float32 widens q exactly.
func (q Float8E5M2) Float32() float32 { return (Float16(q) << 8).Float32() }

// Float4E2M1 is one of ±{0, 0.5, 1, 1.5, 2, 3, 4, 6}, in its low four bits.
type Float4E2M1 uint8

// ToFloat4E2M1 rounds f to nearest even. Values beyond the range, infinities
// too, become ±6, and NaN becomes 0.
func ToFloat4E2M1(f float32) Float4E2M1 {
	bits := math.Float32bits(f)
	if bits&magnitude > infinity {
		return 0
	}
	return Float4E2M1(bits>>28&8 | min(narrow(bits&magnitude, 1, 1), 7))
}

// Float32 widens q exactly.
func (q Float4E2M1) Float32() float32 {
	return math.Float32frombits(uint32(q&8)<<28 | widen(uint32(q&7), 1, 1))
}

// Float8E8M0 is a power of two: e stands for 2^(e−127), and 255 for NaN.
type Float8E8M0 uint8

// Float32 widens e exactly.
func (e Float8E8M0) Float32() float32 {
	if e == 0 || e == 255 { // a subnormal and a NaN, with the same fraction
		return math.Float32frombits(uint32(e)<<23 | 1<<22)
	}
	return math.Float32frombits(uint32(e) << 23)
}

// ToInt8 rounds f to nearest even. Values beyond the range, infinities too,
// become ±127, and NaN becomes 0.
func ToInt8(f float32) int8 {
	if math.IsNaN(float64(f)) {
		return 0
	}
	return int8(math.RoundToEven(float64(min(max(f, -127), 127))))
}

// shiftEven is v / 2^n, rounded to nearest even.
func shiftEven(v, n uint32) uint32 { return (v + 1<<(n-1) - 1 + v>>n&1) >> n }

// narrow rounds the bits of a non-negative float32 to a format with the given
// number of fraction bits and exponent bias, and no upper limit.
func narrow(bits, fraction, bias uint32) uint32 {
	drop, lowest := 23-fraction, 128-bias
	exponent := bits >> 23
	if exponent >= lowest {
		return shiftEven(bits-(lowest-1)<<23, drop)
	}
	// Subnormal there: the leading one becomes explicit and shifts down.
	return shiftEven(bits&(1<<23-1)|1<<23, min(drop+lowest-exponent, 25))
}

// widen is the inverse of narrow for a finite code.
func widen(code, fraction, bias uint32) uint32 {
	if code>>fraction == 0 {
		step := math.Float32frombits((128 - bias - fraction) << 23)
		return math.Float32bits(float32(code) * step)
	}
	return code<<(23-fraction) + (127-bias)<<23
}
