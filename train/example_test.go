package train_test

import (
	"context"
	"fmt"
	"os"

	"github.com/weft/weft/train"
)

func ExampleRun() {
	ctx, model := context.Background(), "../models/testdata/llama"
	folder, _ := os.MkdirTemp("", "tuned")
	defer os.RemoveAll(folder)

	result, err := train.Run(ctx, model, train.Config{
		Data: "testdata/rows.jsonl", Output: folder, Epochs: 2, Batch: 4, Clip: 1,
		OnStep: func(s train.Step) error {
			_, err := fmt.Printf("%d/%d ", s.Step, s.Steps)
			return err
		},
	})
	fmt.Println(result.Steps, err)
	// Output: 1/6 2/6 3/6 4/6 5/6 6/6 6 <nil>
}
