//go:build linux && !static

package cuda

import (
	"runtime"
	"sync"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
)

// strideOf is the distance between a weight's rows. A weight is row-major, which
// suits cuBLASLt, and its rows are padded with zeros to whole 16-byte loads.
func strideOf(cols int) int { return ceil(cols, 8) * 8 }

// MatrixBytes implements [device.Device].
func (*gpu) MatrixBytes(m device.Matrix) int { return m.Rows * strideOf(m.Cols) * m.Type.Size() }

// dock is pinned memory for weights on their way to the card. One half is packed
// while the other is copied.
type dock [2][8 << 20]byte

// LoadMatrix implements [device.Device]. It packs on the host: products read a
// weight before the previous kernel has ended, so no kernel may write one.
func (d *gpu) LoadMatrix(dst device.Matrix, row int, src device.HostMatrix) {
	const small = 1 << 20 // less is not worth pinning memory for
	size := dst.Type.Size()
	rowBytes := strideOf(dst.Cols) * size
	if src.Rows*rowBytes == 0 || d.fault != nil {
		return
	}
	if src.Rows*rowBytes < small || rowBytes > len(d.dock[0]) {
		packed := make([]byte, src.Rows*rowBytes)
		packRows(packed, rowBytes, src, 0, size)
		d.Upload(dst.Data.Add(row*rowBytes), packed)
		return
	}
	if d.dock == nil && d.failed(d.system.gated(func() (err error) {
		d.dock, err = driver.AllocHost[dock]()
		return err
	})) {
		return
	}
	// One core reads a mapped file far more slowly than the bus takes it.
	workers := min(ceil(runtime.GOMAXPROCS(0), d.config.Ranks), 8)
	for first, chunk := 0, len(d.dock[0])/rowBytes; first < src.Rows; first += chunk {
		rows := min(chunk, src.Rows-first)
		packed := d.dock[d.docked%2][:rows*rowBytes]
		d.docked++
		var packers sync.WaitGroup
		for i := range workers {
			from, to := rows*i/workers, rows*(i+1)/workers
			packers.Go(func() { packRows(packed[from*rowBytes:to*rowBytes], rowBytes, src, first+from, size) })
		}
		packers.Wait()
		d.failed(d.stream.Synchronize()) // which frees the other half for the next chunk
		d.Upload(dst.Data.Add((row+first)*rowBytes), packed)
	}
}

// packRows fills dst with the rows of src from first on.
func packRows(dst []byte, rowBytes int, src device.HostMatrix, first, size int) {
	rows := len(dst) / rowBytes
	for i := range rows {
		clear(dst[i*rowBytes+src.Cols*size : (i+1)*rowBytes])
	}
	const band = 32 // columns whose cache lines serve one row after another
	data := src.Data[first*src.RowStride*size:]
	if src.ColStride == 1 {
		for i := range rows {
			copy(dst[i*rowBytes:][:src.Cols*size], data[i*src.RowStride*size:])
		}
		return
	}
	for start := 0; start < src.Cols; start += band {
		for i := range rows {
			for j := start; j < min(start+band, src.Cols); j++ {
				to, from := dst[i*rowBytes+j*size:], data[(i*src.RowStride+j*src.ColStride)*size:]
				if size == 2 {
					*(*[2]byte)(to) = [2]byte(from)
				} else {
					*(*[4]byte)(to) = [4]byte(from)
				}
			}
		}
	}
}
