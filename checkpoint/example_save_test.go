package checkpoint_test

import (
	"context"
	"fmt"
	"os"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/optim"
)

func ExampleSave() {
	ckpt, err := checkpoint.Open("../models/testdata/llama", checkpoint.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer ckpt.Close()
	dir, _ := os.MkdirTemp("", "tuned")
	defer os.RemoveAll(dir)
	err = mesh.Run(context.Background(), mesh.Config{Shape: mesh.Shape{3}}, func(r *mesh.Rank) error {
		if _, err := models.NewNetwork(r, ckpt, layers.Precision{}); err != nil {
			return err
		}
		adam := optim.NewAdamW(layers.Train(layers.Parameters(r)...), optim.AdamWConfig{Rate: optim.Constant(1e-4, 0)})
		row := 12
		return checkpoint.Save(r, dir, checkpoint.SaveOptions{From: ckpt, Type: dtype.BF16, Optimizer: adam, Record: row})
	})
	var row int
	if err == nil {
		err = checkpoint.ReadRecord(dir, &row)
	}
	fmt.Println(row, err)
	// Output: 12 <nil>
}
