// Mixture is a sparse mixture of experts, made of general operations. Each token goes
// to the two experts that a router scores highest, and to one that all share. Routing
// stays on the device, so one capture serves any tokens, and idle experts are never read.
// With -train it learns, and a whole step of that is one capture too.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/tensor"
)

const topK, hidden = 2, 96

// The dimensions of the experts' weights that axis 0 can split.
const byExpert, byWidth = 0, 1

// weights has a router of experts × hidden, and stacks of experts × width × hidden.
type weights struct {
	router, gate, up, down *tensor.Host
	shared                 layers.MLPConfig
}

type mixture struct {
	router, gate, up, down *tensor.Tensor
	shared                 *layers.MLP
	inner                  []tensor.Placement // of the values between an expert's products
}

func newMixture(r *mesh.Rank, w weights, split int) *mixture {
	stack := func(h *tensor.Host) *tensor.Tensor {
		return tensor.FromHost(r, h, tensor.Shard(mesh.Axis0, split), layers.Hidden())
	}
	m := &mixture{tensor.FromHost(r, w.router, layers.Hidden()), stack(w.gate), stack(w.up), stack(w.down), layers.NewMLP(r, w.shared), nil}
	if split == byWidth {
		m.inner = []tensor.Placement{tensor.Shard(mesh.Axis0, 1)} // as they lie, so axis 0 sends nothing
	}
	return m
}

// forward returns a partial sum along axis 0, as an MLP does, and where each expert's rows begin.
func (m *mixture) forward(x *tensor.Tensor) (y, offsets *tensor.Tensor) {
	scope, tokens := tensor.Enter(x.Rank()), x.Shape()[0]
	// An all-reduce gives every rank the same bits, so all make the same choice.
	scores, chosen := tensor.TopK(ccl.AllReduce(tensor.MatMulNT(x, m.router), mesh.Axis1), topK)
	order, rows, offsets := tensor.SortByGroup(chosen, m.router.Shape()[0])
	shares := tensor.Gather(tensor.Reshape(tensor.Softmax(scores), tensor.Shape{tokens * topK, 1}), 0, order)

	sorted := tensor.Gather(x, 0, rows) // each token once for each of its experts
	gate := ccl.Redistribute(tensor.GroupedMatMulNT(sorted, m.gate, offsets), m.inner...)
	up := ccl.Redistribute(tensor.GroupedMatMulNT(sorted, m.up, offsets), m.inner...)
	routed := tensor.GroupedMatMul(tensor.Mul(tensor.Mul(tensor.SiLU(gate), up), shares), m.down, offsets)

	y = tensor.Add(tensor.ScatterAdd(routed, 0, rows, tokens), m.shared.Forward(x))
	scope.Exit(y, offsets)
	return y, offsets
}

func randomWeights(experts, width int) weights {
	stack := func(seed int) *tensor.Host { return meshtest.Random(seed, experts, width, hidden) }
	dense := func(seed, rows, cols int) layers.Weights {
		return layers.Weights{Weight: meshtest.Random(seed, rows, cols)}
	}
	return weights{meshtest.Random(1, experts, hidden), stack(2), stack(3), stack(4), layers.MLPConfig{
		Gate: dense(5, width, hidden), Up: dense(6, width, hidden), Down: dense(7, hidden, width), Activation: layers.SiLU,
	}}
}

// run captures the layer once, and replays it on three batches.
func run(out io.Writer, config mesh.Config, split int) error {
	const tokens, experts, width = 4, 8, 200
	w := randomWeights(experts, width)
	return mesh.Run(context.Background(), config, func(r *mesh.Rank) error {
		m, x := newMixture(r, w, split), tensor.FromHost(r, meshtest.Random(0, tokens, hidden), layers.Hidden())
		var y, offsets *tensor.Tensor
		graph := tensor.Capture(r, func() { y, offsets = m.forward(x) })
		for batch := range 3 {
			tensor.Write(x, tensor.Values[float32](meshtest.Random(10+batch, tokens, hidden)))
			graph.Replay()
			values, err := tensor.Read[float32](ccl.Redistribute(y))
			starts, other := tensor.Read[int32](offsets)
			if err = cmp.Or(err, other); err != nil {
				return err
			}
			if r.Index(mesh.All) == 0 {
				fmt.Fprintf(out, "experts' offsets %v, y begins %.4f\n", starts, values[:3])
			}
		}
		return nil
	})
}

func main() {
	device, ranks := flag.String("device", "cpu", "cpu or cuda"), flag.Int("ranks", 3, "ranks along axis 0")
	steps := flag.Int("train", 0, "steps of training")
	flag.Parse()
	config := mesh.Config{Shape: mesh.Shape{*ranks}, Device: mesh.Device(*device)}
	var err error
	if *steps != 0 {
		err = train(os.Stdout, config, byWidth, *steps)
	} else {
		err = run(os.Stdout, config, byWidth)
	}
	if err != nil {
		log.Fatal(err)
	}
}
