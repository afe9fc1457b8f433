package ccl_test

import (
	"testing"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/meshtest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

func TestARepeatedCallSeesEveryChange(t *testing.T) {
	meshtest.Each(t, []mesh.Shape{{2}}, func(r *mesh.Rank) {
		shape := tensor.Shape{1}
		x, o := tensor.Zeros(r, dtype.F32, shape, tensor.Partial(mesh.Axis0)), ccl.Options{Into: tensor.Zeros(r, dtype.F32, shape)}
		sums := func(what string, own float32, want float64) {
			tensor.WriteLocal(x, []float32{own * float32(1+r.Index(mesh.Axis0))})
			meshtest.Same(what, meshtest.Local(ccl.AllReduce(x, mesh.Axis0, o)), []float64{want})
		}
		sums("the first call", 1, 3)
		sums("new values", 2, 6)
		view := tensor.Reshape(o.Into, shape)
		sums("a destination that has a view", 3, 9)
		meshtest.Same("that view", meshtest.Local(view), []float64{6})
		ccl.SetDefaults(r, ccl.Defaults{Wire: ccl.BF16})
		sums("other defaults", 257, 768)
		o.Reduce = ccl.Max
		sums("another reduction", 257, 514)

		graph := tensor.Capture(r, func() { ccl.AllReduce(x, mesh.Axis0, o) })
		tensor.WriteLocal(x, []float32{5})
		graph.Replay()
		meshtest.Same("a captured repeat", meshtest.Local(o.Into), []float64{5})
	})
	meshtest.Refused(t, func(r *mesh.Rank) {
		x, o := tensor.Zeros(r, dtype.F32, nil, tensor.Partial(mesh.Axis0)), ccl.Options{Into: tensor.Zeros(r, dtype.F32, nil)}
		ccl.AllReduce(x, mesh.Axis0, o).Free()
		ccl.AllReduce(x, mesh.Axis0, o)
	}, "after Free")
}
