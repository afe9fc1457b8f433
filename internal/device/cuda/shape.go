//go:build linux && !static

package cuda

import (
	"math/bits"

	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

// ceil is a/b, rounded up.
func ceil(a, b int) int { return (a + b - 1) / b }

// threads is a launch of at least so many threads.
func threads(n int) driver.Shape {
	const block = 256
	return driver.Shape{Blocks: ceil(n, block), Threads: block}
}

// cells is a launch with a thread for each 8 columns of each row.
func cells(rows, cols int) driver.Shape { return threads(rows * ceil(cols, 8)) }

// teamFor is the number of threads that share a row, with so many values each
// if the row is not too wide for that.
func teamFor(width, values int) int {
	return min(1<<bits.Len(uint(max(ceil(width, values), 32)-1)), kernels.MaxTeam)
}
