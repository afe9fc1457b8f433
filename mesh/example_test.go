package mesh_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A rank that skips a collective is an error, not a hang.
func ExampleRun() {
	err := mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{2}}, func(r *mesh.Rank) error {
		if r.Index(mesh.Axis0) == 0 {
			ccl.Barrier(r, mesh.Axis0)
		}
		return nil
	})
	fmt.Println(err)
	// Output: rank 0: misuse: rank 1 returned without calling barrier along mesh.Axis0
}

// An open mesh keeps its tensors from one call to the next.
func ExampleOpen() {
	ctx := context.Background()
	m, err := mesh.Open(ctx, mesh.Config{Shape: mesh.Shape{2}})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	weights := make([]*tensor.Tensor, m.Size())
	err = m.Do(ctx, func(r *mesh.Rank) error {
		weights[r.Index(mesh.All)] = tensor.FromSlice(r, []float32{1, 2, 3}, tensor.Shape{3}, tensor.Shard(mesh.Axis0, 0))
		return nil
	})
	for factor := float32(10); factor <= 100 && err == nil; factor *= 10 {
		err = m.Do(ctx, func(r *mesh.Rank) error {
			defer tensor.Enter(r).Exit() // frees what this call makes
			scaled := tensor.MulScalar(weights[r.Index(mesh.All)], factor)
			values, err := tensor.Read[float32](ccl.AllGather(scaled, mesh.Axis0))
			if r.Index(mesh.All) == 0 {
				fmt.Println(values)
			}
			return err
		})
	}
	fmt.Println(err)
	// Output:
	// [10 20 30]
	// [100 200 300]
	// <nil>
}
