//go:build linux && !static

package kernels

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// The side of a block's tile in weight_gradient.cu, and its threads.
const (
	GradientTile    = 64
	GradientThreads = 256
)

// Repack is the argument of repack.cu.
type Repack struct {
	Dst, Src              device.Ptr
	Rows, Cols, DstStride int
	DstType               dtype.Type
}

// ActivateGradient is the argument of activate_gradient.cu, with the fields of a [device.ActivateGradient].
type ActivateGradient struct {
	Forward     device.Activate
	Grad, Terms device.Ptr
}
