package schedule

import (
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// Norm is what a fused norm does to each row once it is summed.
type Norm struct {
	Rows   device.Rows // its stages; the schedule fills in Count, Tile and DstScales
	Result dtype.Type  // of the output, or of its codes
	Gather bool        // after scattering by rows
}

func (n *Norm) digest(d *digest) {
	r := &n.Rows
	d.add(int(n.Result), int(r.Norm), int(math.Float64bits(r.Eps)), int(math.Float32bits(r.WeightOffset)))
	d.add(r.Quant.Group, int(math.Float32bits(r.FixedScale)))
	for _, o := range [...]*device.Operand{&r.Residual, &r.NewResidual, &r.Weight, &r.Bias} {
		d.add(int(o.Type))
	}
	if n.Gather {
		d.add(1)
	}
}
