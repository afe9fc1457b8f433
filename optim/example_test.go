package optim_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

// This finds the square roots of some numbers.
func Example() {
	err := mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{1}}, func(r *mesh.Rank) error {
		squares, w := tensor.FromSlice(r, []float32{2, 9}, tensor.Shape{2}), tensor.FromSlice(r, []float32{1, 1}, tensor.Shape{2})
		leaves := []*tensor.Tensor{w}
		adam := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Cosine(0.1, 0, 10, 300), MaxNorm: 1})
		step := tensor.Capture(r, func() {
			_, grads := autograd.Grad(leaves, func() *tensor.Tensor {
				return tensor.Sum(tensor.PowScalar(tensor.Sub(tensor.Mul(w, w), squares), 2), 0)
			})
			adam.Step(grads)
		})
		for range 300 {
			step.Replay()
		}
		values, err := tensor.Read[float32](w)
		fmt.Printf("%.2f\n", values)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1.41 3.00]
}
