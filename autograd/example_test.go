package autograd_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

func ExampleGrad() {
	err := mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{2}}, func(r *mesh.Rank) error {
		x := tensor.FromSlice(r, []float32{1, 2, 3, 4}, tensor.Shape{4}, tensor.Shard(mesh.Axis0, 0))
		w := tensor.FromSlice(r, []float32{5}, tensor.Shape{1})
		// Each rank sees half of x, and Grad sums their terms of w's gradient.
		_, grads := autograd.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor { return tensor.Sum(tensor.Mul(w, x), 0) })
		values, err := tensor.Read[float32](grads[0])
		if r.Index(mesh.All) == 0 {
			fmt.Println(values)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [10]
}
