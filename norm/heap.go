package norm

import (
	"cmp"
	"fmt"
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/quant"
)

// HeapConfig describes one fused call, for [HeapBytes].
type HeapConfig struct {
	// The input is Rows × Width values of Type, summed over Ranks.
	Rows, Width, Ranks int
	Type               dtype.Type
	Fusion             Fusion
	// Margin is at least 1. The default is 1.2.
	Margin float64
}

// HeapBytes is a mesh.Config.HeapBytes that holds all of a fused call: the
// input, a residual that is sharded by rows, the quantised shard and the gathered
// result, times the margin. Scales and alignment come on top, and the mesh adds
// its semaphores and staging space.
//
// A call needs none of that heap unless you place tensors there, which saves
// staging them. One that is replicated needs more than a shard's room.
func HeapBytes(c HeapConfig) (int, error) {
	margin := cmp.Or(c.Margin, 1.2)
	switch {
	case !c.Type.IsFloat():
		return 0, fmt.Errorf("the values must be f32, f16 or bf16, not %v", c.Type)
	case c.Rows < 1 || c.Width < 1 || c.Ranks < 1 || c.Rows > 1<<40/c.Width:
		return 0, fmt.Errorf("%d×%d values on %d ranks: each must be positive, with at most 2^40 values", c.Rows, c.Width, c.Ranks)
	case !(margin >= 1 && margin <= 1000):
		return 0, fmt.Errorf("the margin must be from 1 to 1000, not %v", margin)
	}
	shard, gathered := (c.Rows-1)/c.Ranks+1, c.Rows
	if c.Fusion.NoGather {
		gathered = 0
	}
	values, results, scales := c.Type.Bytes((c.Rows+shard)*c.Width), c.Type.Bytes(gathered*c.Width), 0
	if c.Fusion.Quant != (quant.Format{}) {
		f := core.Format(c.Fusion.Quant)
		if err := f.Validate(); err != nil {
			return 0, err
		}
		q := f.Quant("norm.HeapBytes", c.Type)
		if err := q.Fits(c.Width); err != nil {
			return 0, err
		}
		results, scales = q.Codes.Bytes((shard+gathered)*c.Width), q.ScaleType().Bytes((shard+gathered)*q.Scales(c.Width))
	}
	const tensors = 6
	return int(math.Ceil(margin*float64(values+results))) + scales + tensors*device.Alignment, nil
}
