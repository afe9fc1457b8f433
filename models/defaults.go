package models

import (
	"github.com/weft/weft/checkpoint"
)

// defaults is a checkpoint's sampling, or the reason why it cannot be obeyed.
type defaults struct {
	request Request
	err     error
}

// Defaults is a request that samples as the checkpoint's generation config says, to be
// completed and edited. The error names a setting there that weft cannot obey. The request
// then has all the others.
func (m *Model) Defaults() (Request, error) { return m.defaults.request, m.defaults.err }

func readDefaults(ckpt *checkpoint.Checkpoint) (d defaults) {
	config := struct {
		Sample      bool    `json:"do_sample"`
		Temperature float64 `json:"temperature"`
		TopK        int     `json:"top_k"`
		TopP        float64 `json:"top_p"`
	}{Temperature: 1}
	if d.err = ckpt.GenerationConfig(&config); config.Sample {
		d.request = Request{Temperature: config.Temperature, TopK: config.TopK, TopP: config.TopP}
	}
	return d
}
