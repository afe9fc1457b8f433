package main

import (
	"context"
	"fmt"
	"io"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

// leaves is the mixture's own tensors, and the weights of the rank's layers: here, the shared expert's.
func (m *mixture) leaves() []*tensor.Tensor {
	return append(layers.Train(layers.Parameters(m.router.Rank())...), m.router, m.gate, m.up, m.down)
}

// train captures a whole step, and replays it to fit the mixture to some random answers.
func train(out io.Writer, config mesh.Config, split, steps int) error {
	const tokens, experts, width = 32, 8, 200
	w := randomWeights(experts, width)
	return mesh.Run(context.Background(), config, func(r *mesh.Rank) error {
		m := newMixture(r, w, split)
		x := tensor.MulScalar(tensor.FromHost(r, meshtest.Random(10, tokens, hidden), layers.Hidden()), 10)
		answers := tensor.FromHost(r, meshtest.Random(11, tokens, hidden), layers.Hidden())
		squaredError := func() *tensor.Tensor {
			y, _ := m.forward(x)
			difference := tensor.Sub(ccl.AllReduce(y, mesh.Axis0), answers)
			return tensor.Mean(tensor.Sum(tensor.Mul(difference, difference), 1), 0)
		}

		leaves := m.leaves()
		adam := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Cosine(2e-3, 0, steps/10, steps), MaxNorm: 1})
		var loss *tensor.Tensor
		step := tensor.Capture(r, func() {
			scope := tensor.Enter(r)
			value, grads := autograd.Grad(leaves, squaredError)
			adam.Step(grads)
			loss = scope.Return(value)
		})
		for i := range steps {
			step.Replay()
			values, err := tensor.Read[float32](loss)
			if err != nil {
				return err
			}
			if r.Index(mesh.All) == 0 {
				fmt.Fprintf(out, "step %d: loss %.5f\n", i+1, values[0])
			}
		}
		return nil
	})
}
