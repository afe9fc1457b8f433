package simd

import "github.com/weft/weft/dtype"

// A panel of a quantised weight holds its [Panel] codes for input 0, then for
// input 1, and so on. With FP4E2M1 two inputs share each byte, the even one in
// the low half.

// Shrinkage is the power of two by which [Expand] and [Stream] read a code too
// small. They move its bits into a float16 and leave the exponent's bias as it
// is, for the caller to make good once, on the sum. That also makes E4M3's NaN
// a number.
func Shrinkage(t dtype.Type) float32 {
	switch t {
	case dtype.FP8E4M3:
		return 0x1p8
	case dtype.FP4E2M1:
		return 0x1p14
	}
	return 1
}

// Expand fills dst with rows of a panel of codes, each times its column's scale
// if there are scales. FP4E2M1 has them, and an even number of rows.
func Expand(dst []float32, codes []byte, t dtype.Type, scales *[Panel]float32) {
	if scales == nil {
		scales = &ones
	}
	n := len(dst) &^ (2*Panel - 1)
	expandPortable(dst[n:], codes[t.Bytes(n):], scales, t)
	switch t {
	case dtype.FP8E4M3:
		expandFP8E4M3(dst[:n], codes, scales)
	case dtype.FP8E5M2:
		expandFP8E5M2(dst[:n], codes, scales)
	case dtype.I8:
		expandI8(dst[:n], codes, scales)
	case dtype.FP4E2M1:
		expandFP4E2M1(dst[:n], codes, scales)
	default:
		panic(unsupported(t))
	}
}

// scaleRow has a name because the generator takes only named types behind pointers.
type scaleRow = [Panel]float32

var ones = func() (x [Panel]float32) {
	for i := range x {
		x[i] = 1
	}
	return x
}()

// shrunk is what each byte reads as, by type. For FP4E2M1 it is the low half.
var shrunk = func() (tables [dtype.FP4E2M1 - dtype.FP8E4M3 + 1][256]float32) {
	for b := range 256 {
		word := dtype.Float16(int8(b))
		tables[0][b] = (word << 7 & 0xbf80).Float32()
		tables[dtype.FP8E5M2-dtype.FP8E4M3][b] = (word << 8).Float32()
		tables[dtype.I8-dtype.FP8E4M3][b] = float32(int8(b))
		tables[dtype.FP4E2M1-dtype.FP8E4M3][b] = (word&8<<12 | word&7<<9).Float32()
	}
	return tables
}()

func expandFP8E4M3Portable(dst []float32, codes []byte, scales *scaleRow) {
	expandPortable(dst, codes, scales, dtype.FP8E4M3)
}

func expandFP8E5M2Portable(dst []float32, codes []byte, scales *scaleRow) {
	expandPortable(dst, codes, scales, dtype.FP8E5M2)
}

func expandI8Portable(dst []float32, codes []byte, scales *scaleRow) {
	expandPortable(dst, codes, scales, dtype.I8)
}

func expandFP4E2M1Portable(dst []float32, codes []byte, scales *scaleRow) {
	expandPortable(dst, codes, scales, dtype.FP4E2M1)
}

func expandPortable(dst []float32, codes []byte, scales *[Panel]float32, t dtype.Type) {
	table := &shrunk[t-dtype.FP8E4M3]
	for k := range len(dst) / Panel {
		from, shift := k, 0
		if t == dtype.FP4E2M1 {
			from, shift = k/2, k%2*4
		}
		row := (*[Panel]float32)(dst[k*Panel:])
		for i, code := range (*[Panel]byte)(codes[from*Panel:]) {
			row[i] = table[code>>shift] * scales[i]
		}
	}
}
