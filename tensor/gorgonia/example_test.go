package gorgonia_test

import (
	"context"
	"fmt"

	gt "gorgonia.org/tensor"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/tensor/gorgonia"
)

// Two ranks multiply a gorgonia matrix by its own transpose, which is a view.
func Example() {
	a := gt.New(gt.WithShape(2, 3), gt.WithBacking([]float32{1, 2, 3, 4, 5, 6}))
	host, err := gorgonia.View(a)
	if err != nil {
		panic(err)
	}
	err = mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{2}}, func(r *mesh.Rank) error {
		x := tensor.FromHost(r, host, tensor.Shard(mesh.Axis0, 1))
		w := tensor.FromHost(r, host.Transpose(0, 1), tensor.Shard(mesh.Axis0, 0))
		product, err := gorgonia.Read(ccl.AllReduce(tensor.MatMul(x, w), mesh.Axis0))
		if r.Index(mesh.All) == 0 {
			fmt.Print(product)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// ⎡14  32⎤
	// ⎣32  77⎦
	// <nil>
}
