package serve

import (
	"maps"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/weft/weft/models"
)

// settings is what chats and completions share.
type settings struct {
	request models.Request // without a prompt
	n       int
	seeded  bool
	// These shape the reply.
	stream, streamUsage, tokenIDs bool
}

func (s *Server) readSettings(o *object) settings {
	g := settings{request: s.defaults, n: 1}
	r := &g.request
	set(o, "temperature", &r.Temperature)
	if set(o, "top_k", &r.TopK) && r.TopK == -1 { // other servers' spelling of no limit
		r.TopK = 0
	}
	if set(o, "top_p", &r.TopP) && r.TopP == 0 { // the fewest tokens, where a Request means all
		r.TopK = 1
	}
	set(o, "min_p", &r.MinP)
	if set(o, "repetition_penalty", &r.RepetitionPenalty) && r.RepetitionPenalty <= 0 {
		o.fail("repetition_penalty", "must be above 0, and is 1 for none")
	}
	setWithin(o, "presence_penalty", &r.PresencePenalty, -2, 2)
	setWithin(o, "frequency_penalty", &r.FrequencyPenalty, -2, 2)
	o.object("logit_bias", func(o *object) { r.Bias = readBias(o, r.Bias) })
	if o.starts("seed", '-') {
		seed, _ := get[int64](o, "seed")
		r.Seed, g.seeded = uint64(seed), true
	} else {
		g.seeded = set(o, "seed", &r.Seed)
	}

	if o.has("stop") {
		r.Stop = o.texts("stop", models.MaxStops)
	}
	if o.has("stop_token_ids") {
		r.StopIDs = o.ids("stop_token_ids", o.take("stop_token_ids"))
	}
	set(o, "ignore_eos", &r.IgnoreEOS)
	o.object("response_format", func(o *object) { r.Schema = readFormat(o) })
	set(o, "cache_salt", &r.CacheSalt)
	setWithin(o, "n", &g.n, 1, models.MaxSamples)

	set(o, "stream", &g.stream)
	o.object("stream_options", func(o *object) {
		set(o, "include_usage", &g.streamUsage)
		o.only("include_obfuscation", "false")
	})
	set(o, "return_token_ids", &g.tokenIDs)
	// A prediction only hints at the answer, and the rest are for OpenAI's own books and caches.
	o.skip("user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options")
	return g
}

// readBias adds to a copy of the default biases, which keep out the tokens that a checkpoint suppresses.
func readBias(o *object, defaults map[int]float64) map[int]float64 {
	bias := make(map[int]float64, len(defaults)+len(o.fields))
	maps.Copy(bias, defaults)
	for key := range o.fields {
		id, err := strconv.Atoi(key)
		if err != nil {
			o.fail(clip(key), "is not a token id")
		}
		var value float64
		setWithin(o, key, &value, -100, 100)
		bias[id] += value
	}
	return bias
}

func readFormat(o *object) (schema []byte) {
	o.need("type")
	switch kind, _ := get[string](o, "type"); kind {
	case "text":
	case "json_object":
		schema = []byte(`{"type":"object"}`)
	case "json_schema":
		o.need("json_schema")
		o.object("json_schema", func(o *object) {
			o.need("schema")
			schema = o.take("schema")
			o.skip("name", "description", "strict") // the reply always fits
		})
	default:
		o.fail("type", "must be text, json_object or json_schema, but is %.40q", kind)
	}
	return schema
}

// readLimit takes the most tokens to generate under either of its names, and reports whether there was one.
func (g *settings) readLimit(o *object, least int) bool {
	old := setWithin(o, "max_tokens", &g.request.MaxTokens, least, math.MaxInt)
	return setWithin(o, "max_completion_tokens", &g.request.MaxTokens, least, math.MaxInt) || old
}

// fresh is the request for one prompt.
func (g *settings) fresh() models.Request {
	r := g.request
	if !g.seeded {
		r.Seed = rand.Uint64()
	}
	return r
}
