package layers_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/tensor"
)

// A head of zeros finds its 4 tokens equally likely.
func ExampleTrain() {
	head := layers.Weights{Weight: tensor.NewHost(make([]float32, 4*2), tensor.Shape{4, 2}).Named("lm_head.weight")}
	err := mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{3}}, func(r *mesh.Rank) error {
		net := layers.NewLMHead(r, layers.LMHeadConfig{Weights: head})
		batch := tensor.FromSlice(r, []float32{4, 8, 1, 1}, tensor.Shape{2, 2})
		targets := tensor.FromSlice(r, []int32{1, layers.Ignored}, tensor.Shape{2})

		parameters := layers.Parameters(r)
		leaves := layers.Train(parameters...)
		loss, grads := autograd.Grad(leaves, func() *tensor.Tensor {
			return layers.CrossEntropy(net.Forward(batch), targets)
		})
		gradient, err := parameters[0].ReadGradient(leaves, grads) // whole, in the checkpoint's shape
		if err != nil {
			return err
		}
		value, err := tensor.Read[float32](loss)
		if err == nil && r.Index(mesh.All) == 0 {
			fmt.Printf("perplexity %.2f, %s %.2f\n", math.Exp(float64(value[0])), parameters[0].Name(), gradient)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: perplexity 4.00, lm_head.weight [1.00 2.00 -3.00 -6.00 1.00 2.00 1.00 2.00]
}

// A router of zeros gives every expert the same probability, so the balancing loss is TopK.
func ExampleBalancingLoss() {
	const vocabulary, hidden = 8, 4
	c := layers.ExpertsConfig{Activation: layers.SiLU, Router: layers.RouterConfig{TopK: 2}}
	c.Router.Weights.Weight = tensor.NewHost(make([]float32, 3*hidden), tensor.Shape{3, hidden})
	for i := range 3 {
		c.Experts = append(c.Experts, layers.Expert{
			Up: layers.Weights{Weight: meshtest.Random(i, 16, hidden)}, Down: layers.Weights{Weight: meshtest.Random(i+3, hidden, 16)},
		})
	}
	zeros := layers.Weights{Weight: tensor.NewHost(make([]float32, vocabulary*hidden), tensor.Shape{vocabulary, hidden})}
	err := mesh.Run(context.Background(), mesh.Config{}, func(r *mesh.Rank) error {
		experts, head := layers.NewExperts(r, c), layers.NewLMHead(r, layers.LMHeadConfig{Weights: zeros})
		x, targets := tensor.FromHost(r, meshtest.Random(6, 2, hidden)), tensor.FromSlice(r, []int32{1, 7}, tensor.Shape{2})
		forward := func() *tensor.Tensor { return head.Forward(ccl.AllReduce(experts.Forward(x), mesh.Axis0)) }
		both, _ := autograd.Grad(layers.Train(layers.Parameters(r)...), func() *tensor.Tensor {
			var loss *tensor.Tensor
			balance := layers.BalancingLoss(r, func() { loss = layers.CrossEntropy(forward(), targets) })
			return tensor.Add(loss, tensor.MulScalar(balance, 0.01))
		})
		value, err := tensor.Read[float32](both)
		if err == nil {
			fmt.Printf("log 8 + %.2f\n", float64(value[0])-math.Log(vocabulary))
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: log 8 + 0.02
}
