package cpu

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// layerOps is what a step of training does with one weight.
func (r *rig) layerOps(rows, n, k int) []device.Op {
	const t = dtype.F32
	x, y, w := r.array(t, rows*k), r.array(t, rows*n), r.matrix(t, r.values(t, n*k), n, k)
	return []device.Op{
		&device.Linear{Dst: r.rubbish(4 * rows * n), X: x, W: w, Type: t, DstType: t, Rows: rows},
		&device.InputGradient{Dst: r.rubbish(4 * rows * k), Grad: y, W: w, Type: t, Rows: rows},
		&device.WeightGradient{Dst: r.rubbish(4 * n * k), Grad: y, X: x, Type: t, Rows: rows, Outputs: n, Inputs: k, Stride: n},
		&device.Repack{Dst: w, Src: r.array(t, n*k), Rows: n},
	}
}

func TestALayersBackwardPassAllocatesNothing(t *testing.T) {
	r := newRig(t, 2)
	program, err := r.Compile(r.layerOps(300, 100, 210))
	require.NoError(t, err)
	require.Zero(t, testing.AllocsPerRun(2, program.Replay))
	require.NoError(t, r.Sync())
}

// BenchmarkBackward sets a layer's backward products beside its forward one, in SmolLM2-135M's shapes.
func BenchmarkBackward(b *testing.B) {
	for _, c := range [][3]int{{1024, 1536, 576}, {1024, 576, 1536}, {512, 49152, 576}} {
		for i, name := range []string{"forward", "input", "weight", "repack"} {
			b.Run(fmt.Sprintf("%dx%dx%d/%s", c[0], c[1], c[2], name), func(b *testing.B) {
				r := newRig(b, 1)
				op := r.layerOps(c[0], c[1], c[2])[i]
				r.race(b, []device.Op{op}, int(op.Work().Bytes), int(op.Work().Matrix))
			})
		}
	}
}
