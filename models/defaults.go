package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/checkpoint"
)

// defaults is a checkpoint's sampling, and the reason why not all of it can be obeyed.
type defaults struct {
	request Request
	err     error
}

// Defaults is a request that samples as the checkpoint's generation config says, to be
// completed and edited. An error names the settings there that weft does not implement, and the
// request then has all the others; or it names one that is malformed, and the request has none.
func (m *Model) Defaults() (Request, error) {
	r := m.defaults.request
	if err := m.checkNamedIDs(&r); err != nil {
		return Request{}, fmt.Errorf("the checkpoint's suppress_tokens: %s", err.Error())
	}
	r.Bias, r.Stop = maps.Clone(r.Bias), slices.Clone(r.Stop)
	return r, m.defaults.err
}

// stringList is one string or a list of them.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error { return unmarshalList(data, (*[]string)(l)) }

func readDefaults(ckpt *checkpoint.Checkpoint) defaults {
	config := struct {
		Sample      bool       `json:"do_sample"`
		Temperature float64    `json:"temperature"`
		TopK        *int       `json:"top_k"`
		TopP        *float64   `json:"top_p"`
		MinP        float64    `json:"min_p"`
		Repetition  float64    `json:"repetition_penalty"`
		Presence    float64    `json:"presence_penalty"`
		Frequency   float64    `json:"frequency_penalty"`
		MaxTokens   int        `json:"max_new_tokens"`
		Suppress    []int      `json:"suppress_tokens"`
		Stop        stringList `json:"stop_strings"`
	}{Temperature: 1}
	var all map[string]json.RawMessage
	if err := cmp.Or(ckpt.GenerationConfig(&config), ckpt.GenerationConfig(&all)); err != nil {
		return defaults{err: err}
	}
	r := Request{
		MaxTokens: config.MaxTokens, Stop: config.Stop, MinP: config.MinP,
		RepetitionPenalty: config.Repetition, PresencePenalty: config.Presence, FrequencyPenalty: config.Frequency,
	}
	if config.Sample {
		// Transformers leaves its own top-k out of the files that it writes.
		r.Temperature, r.TopK = config.Temperature, 50
	}
	if config.TopK != nil && *config.TopK == -1 { // vLLM's word for all
		r.TopK = 0
	} else if config.TopK != nil {
		r.TopK = *config.TopK
	}
	if config.TopP != nil {
		if r.TopP = *config.TopP; r.TopP == 0 {
			r.TopK = 1 // To a request, a top-p of 0 is none.
		}
	}
	if len(config.Suppress) > 0 {
		r.Bias = map[int]float64{}
	}
	for _, id := range config.Suppress {
		r.Bias[id] = math.Inf(-1)
	}
	// The fault is no request's, so the error is no RequestError.
	if err := cmp.Or(r.checkSampling(), r.checkStops()); err != nil {
		return defaults{err: fmt.Errorf("the checkpoint's generation config: %s", err.Error())}
	}
	return defaults{r, refuseUnimplemented(all, &r)}
}

// unimplemented is the settings that would change a continuation, each with the value, if it
// has one, that does nothing. Null, false and an empty list never do anything.
var unimplemented = map[string]any{
	"num_beams": 1.0, "num_beam_groups": 1.0, "penalty_alpha": 0.0, "dola_layers": nil, "guidance_scale": 1.0,
	"typical_p": 1.0, "epsilon_cutoff": 0.0, "eta_cutoff": 0.0, "top_h": nil,
	"no_repeat_ngram_size": 0.0, "encoder_no_repeat_ngram_size": 0.0, "encoder_repetition_penalty": 1.0,
	"min_length": 0.0, "min_new_tokens": 0.0, "max_time": nil, "exponential_decay_length_penalty": nil,
	"bad_words_ids": nil, "force_words_ids": nil, "constraints": nil, "sequence_bias": nil, "begin_suppress_tokens": nil,
	"forced_bos_token_id": nil, "forced_eos_token_id": nil, "token_healing": nil, "watermarking_config": nil,
	"general.sampling.sequence": "", "general.sampling.mirostat": 0.0, "general.sampling.xtc_probability": 0.0,
	penaltyWindow: -1.0,
}

const penaltyWindow = "general.sampling.penalty_last_n"

func refuseUnimplemented(config map[string]json.RawMessage, r *Request) error {
	if cmp.Or(r.RepetitionPenalty, 1) == 1 && r.PresencePenalty == 0 && r.FrequencyPenalty == 0 {
		delete(config, penaltyWindow)
	}
	var refused []string
	for _, key := range slices.Sorted(maps.Keys(unimplemented)) {
		var value any
		if text, ok := config[key]; ok && json.Unmarshal(text, &value) != nil {
			value = text
		}
		if list, isList := value.([]any); value != nil && value != false && value != unimplemented[key] && (!isList || len(list) > 0) {
			refused = append(refused, fmt.Sprintf("%s = %.40s", key, config[key]))
		}
	}
	if refused != nil {
		return fmt.Errorf("the checkpoint's generation config has settings that weft does not implement: %s", strings.Join(refused, ", "))
	}
	return nil
}
