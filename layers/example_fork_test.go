package layers_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Two continuations share the three whole pages of a prompt, and each has its own fourth.
func ExampleSequence_Fork() {
	err := mesh.Run(context.Background(), mesh.Config{}, func(r *mesh.Rank) error {
		slot, cache := layers.NewSlot(layers.SlotConfig{KeyWidth: 2}), layers.NewCache(r, layers.CacheConfig{Context: 256, Sequences: 2})
		forward := func(batch *layers.Batch) {
			x := tensor.Zeros(r, dtype.F32, tensor.Shape{batch.IDs().Shape()[0], 1, 2})
			slot.Store(x, x, batch)
		}
		prompt := make([]int, 100)

		first := cache.Add(len(prompt))
		forward(cache.Batch(layers.Entry{Sequence: first, IDs: prompt}))
		second := first.Fork(first.Len()) // takes no page
		first.Grow(101)                   // copies the page that both would write
		second.Grow(101)
		forward(cache.Batch(layers.Entry{Sequence: first, IDs: []int{7}}, layers.Entry{Sequence: second, IDs: []int{8}}))

		fmt.Println(cache.Used()/32, "pages")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 5 pages
}
