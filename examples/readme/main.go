// Readme is the program in the README: an RMSNorm of one row that four ranks share.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/norm"
	"github.com/weft/weft/tensor"
)

func main() {
	err := mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{1, 4}}, func(r *mesh.Rank) error {
		x := tensor.FromSlice(r, []float32{200, -200, 200, 200}, tensor.Shape{1, 4}, tensor.Shard(mesh.Axis1, 1))
		g := tensor.FromSlice(r, []float32{1, 2, 3, 4}, tensor.Shape{4}, tensor.Shard(mesh.Axis1, 0))

		y := norm.RMS{Weight: g, Eps: 1e-5}.Forward(x) // the ranks exchange one number per row

		out, err := tensor.Read[float32](ccl.AllGather(y, mesh.Axis1))
		if err == nil && r.Index(mesh.All) == 0 {
			fmt.Println(out) // [1 -2 3 4]
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
