package serve

import (
	"encoding/binary"
	"math"
	"net/http"

	"github.com/weft/weft/models"
)

// textsInAPlace is how many count as one sequence in the queue, since many are read in one step.
const textsInAPlace = 32

type embedding struct {
	Object string `json:"object"`
	Index  int    `json:"index"`
	// Values is floats, or their bytes, which JSON writes in base64.
	Values    any  `json:"embedding"`
	Truncated bool `json:"truncated,omitempty"`
}

type embeddingRequest struct {
	models.EmbedRequest
	base64     bool
	dimensions int
}

func readEmbedding(o *object) (r embeddingRequest) {
	if r.Texts = o.texts("input", maxInputs); len(r.Texts) == 0 {
		o.fail("input", "is required, with at least one text")
	}
	format, ok := get[string](o, "encoding_format")
	if r.base64 = format == "base64"; ok && !r.base64 && format != "float" {
		o.fail("encoding_format", "must be float or base64, but is %.40q", format)
	}
	setWithin(o, "dimensions", &r.dimensions, 1, math.MaxInt)
	set(o, "prompt_name", &r.PromptName)
	o.skip("user")
	return r
}

func (x *exchange) embed() error {
	var r embeddingRequest
	if err := x.parse(func(o *object) { r = readEmbedding(o) }); err != nil {
		return err
	} else if x.adapter != "" {
		return &apiError{http.StatusBadRequest, "model", "unsupported_value", "embeddings are not supported under a named adapter: name the model itself"}
	}
	places := min((len(r.Texts)+textsInAPlace-1)/textsInAPlace, x.queue.limit)
	if err := x.queue.reserve(places, "input"); err != nil {
		return err
	}
	defer x.queue.free(places)
	vectors, err := x.model.Embed(x.r.Context(), r.EmbedRequest)
	if err != nil {
		return blame(err, "input")
	}
	data := make([]embedding, len(vectors))
	for i, v := range vectors {
		if r.dimensions != 0 && r.dimensions != len(v.Values) {
			return invalid("dimensions", "must be the model's own %d, but is %d", len(v.Values), r.dimensions)
		}
		if data[i] = (embedding{"embedding", i, v.Values, v.Truncated}); r.base64 {
			if data[i].Values, err = binary.Append(nil, binary.LittleEndian, v.Values); err != nil {
				return err
			}
		}
		x.count(v.Tokens, 0, 0)
	}
	return x.reply(http.StatusOK, map[string]any{
		"object": "list", "model": x.opt.Name, "data": data,
		"usage": map[string]int{"prompt_tokens": x.usage.Prompt, "total_tokens": x.usage.Total},
	})
}
