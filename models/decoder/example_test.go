package decoder_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/models/decoder"
)

// A Llama whose every layer sees only the last 16 tokens.
func Example() {
	models.Register("llama", func(r *mesh.Rank, ckpt *checkpoint.Checkpoint, p layers.Precision) (*decoder.Model, error) {
		var c decoder.Config // with the family's defaults, for config.json to override
		if err := ckpt.Config(&c); err != nil {
			return nil, err
		}
		c.Windows = decoder.Windows{Enabled: true, Size: new(16)}
		return decoder.New(r, ckpt, p, c)
	})
	m, err := models.Load(context.Background(), "../testdata/llama", models.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	fmt.Println(m.Vocabulary(), "tokens, a context of", m.Context())
	// Output: 300 tokens, a context of 128
}
