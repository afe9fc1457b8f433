package tensor_test

import (
	"context"
	"fmt"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A product over a sharded dimension is a partial sum until a collective adds it up.
func Example() {
	err := mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{2}}, func(r *mesh.Rank) error {
		x := tensor.FromSlice(r, []float32{1, 2, 3}, tensor.Shape{1, 3}, tensor.Shard(mesh.Axis0, 1))
		w := tensor.FromSlice(r, []float32{100, 10, 1}, tensor.Shape{3, 1})
		y := tensor.MatMul(x, w)
		sum, err := tensor.Read[float32](ccl.AllReduce(y, mesh.Axis0))
		if r.Index(mesh.All) == 0 {
			fmt.Printf("%v\n%v\n%v\n", x, y, sum)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// f32 [1 3], sharded on dimension 1 along mesh.Axis0 [0:2 2:3]
	// f32 [1 1], a partial sum along mesh.Axis0
	// [123]
	// <nil>
}

func ExampleCapture() {
	err := mesh.Run(context.Background(), mesh.Config{}, func(r *mesh.Rank) error {
		x := tensor.FromSlice(r, []float32{0, 0}, tensor.Shape{2})
		var y *tensor.Tensor
		graph := tensor.Capture(r, func() { y = tensor.AddScalar(tensor.Mul(x, x), 1) })
		defer graph.Close()

		tensor.Write(x, []float32{2, 3})
		graph.Replay()
		values, err := tensor.Read[float32](y)
		fmt.Println(values)
		return err
	})
	fmt.Println(err)
	// Output:
	// [5 10]
	// <nil>
}

// An operation of your own sees only its rank's shard.
func ExampleOp() {
	relu := &tensor.Op{Name: "relu", Go: func(a *tensor.Args) {
		for i, x := range a.In[0].Values {
			a.Out.Values[i] = max(x, 0)
		}
	}}
	err := mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{2}}, func(r *mesh.Rank) error {
		x := tensor.FromSlice(r, []float32{-1, 2, -3, 4}, tensor.Shape{4}, tensor.Shard(mesh.Axis0, 0))
		own, err := tensor.ReadLocal[float32](relu.Apply(x))
		if r.Index(mesh.All) == 1 {
			fmt.Println(own)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// [0 4]
	// <nil>
}
