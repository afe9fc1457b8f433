package quant_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

func Example() {
	err := mesh.Run(context.Background(), mesh.Config{}, func(r *mesh.Rank) error {
		x := tensor.FromSlice(r, []float32{254, -100, 3, 0.4}, tensor.Shape{1, 4})
		q := quant.Quantize(x, quant.Format{Type: dtype.I8})
		for _, t := range []*tensor.Tensor{q, quant.Scales(q), quant.Dequantize(q, dtype.F32)} {
			values, err := tensor.Read[float32](t)
			if err != nil {
				return err
			}
			fmt.Println(t.Type(), values)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// i8 [127 -50 2 0]
	// f32 [2]
	// f32 [254 -100 4 0]
}
