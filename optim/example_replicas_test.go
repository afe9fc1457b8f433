package optim_test

import (
	"context"
	"fmt"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

func ExampleReplicas() {
	err := mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{2, 1, 3}}, func(r *mesh.Rank) error {
		replica, replicas := r.Sub(mesh.Axis0, mesh.Axis1), optim.NewReplicas(r, mesh.Axis2)
		leaves := []*tensor.Tensor{tensor.Zeros(replica, dtype.F32, nil)}
		tokens := tensor.Full(replica, dtype.F32, nil, float64(r.Index(mesh.Axis2)))
		ownLoss := func() *tensor.Tensor { return tensor.Mul(tensor.AddScalar(leaves[0], 3), tokens) }

		adam := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Constant(1e-3, 0), Replicas: replicas})
		loss, grads := autograd.Grad(leaves, ownLoss)
		adam.StepWeighted(grads, tokens)
		loss = replicas.Mean(loss, tokens)

		value, err := tensor.Read[float32](loss)
		if err == nil && r.Index(mesh.All) == 0 {
			fmt.Printf("%.2f\n", value[0])
		}
		return err
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output: 5.00
}
