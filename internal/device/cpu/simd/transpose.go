package simd

// Transpose makes rows of src, which are stride elements apart, into the first
// columns of dst, which is depth × [Panel]. It leaves the other columns alone.
// Elements have a size of 1, 2 or 4 bytes, and need no alignment.
func Transpose(dst, src []byte, size, rows, depth, stride int) {
	if rows <= 0 || depth <= 0 {
		return
	}
	_, _ = dst[((depth-1)*Panel+rows)*size-1], src[((rows-1)*stride+depth)*size-1]
	n := 0
	if rows == Panel {
		n = whole(depth)
		switch size {
		case 1:
			transpose1(dst[:n*Panel], src, stride)
		case 2:
			transpose2(dst[:n*Panel*size], src, stride*size)
		default:
			transpose4(dst[:n*Panel*size], src, stride*size)
		}
	}
	if n < depth {
		transposePortable(dst[n*Panel*size:], src[n*size:], size, rows, depth-n, stride*size)
	}
}

func transpose1Portable(dst, src []byte, stride int) {
	transposePortable(dst, src, 1, Panel, len(dst)/Panel, stride)
}

func transpose2Portable(dst, src []byte, stride int) {
	transposePortable(dst, src, 2, Panel, len(dst)/(2*Panel), stride)
}

func transpose4Portable(dst, src []byte, stride int) {
	transposePortable(dst, src, 4, Panel, len(dst)/(4*Panel), stride)
}

// transposePortable takes its stride in bytes.
func transposePortable(dst, src []byte, size, rows, depth, stride int) {
	const slab = 64 // rows of dst that stay in the cache while they fill
	for first := 0; first < depth; first += slab {
		end := min(first+slab, depth)
		for r := range rows {
			to, from := dst[r*size:], src[r*stride:]
			switch size {
			case 1:
				for k := first; k < end; k++ {
					to[k*Panel] = from[k]
				}
			case 2:
				for k := first; k < end; k++ {
					*(*[2]byte)(to[k*2*Panel:]) = [2]byte(from[k*2:])
				}
			default:
				for k := first; k < end; k++ {
					*(*[4]byte)(to[k*4*Panel:]) = [4]byte(from[k*4:])
				}
			}
		}
	}
}
