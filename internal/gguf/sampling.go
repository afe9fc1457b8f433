package gguf

import (
	"encoding/json"
	"fmt"
	"strconv"
)

const samplingPrefix = "general.sampling."

var samplingNames = map[string]string{
	"temp": "temperature", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p", "typ_p": "typical_p",
	"penalty_repeat": "repetition_penalty", "penalty_present": "presence_penalty", "penalty_freq": "frequency_penalty",
}

// generationConfig refuses nothing, since a model loads whether or not its sampling is asked for.
func (s *Set) generationConfig() string {
	k, config := s.Keys(samplingPrefix), object{}
	for name, value := range k.values {
		if f, ok := value.(float64); ok { // Its writer meant 0.95, and not the float32 nearest to that.
			value = json.Number(strconv.FormatFloat(f, 'g', -1, 32))
		}
		if _, err := json.Marshal(value); err != nil {
			value = fmt.Sprint(value)
		}
		if own, ok := samplingNames[name]; ok {
			config[own] = value
		} else {
			config[samplingPrefix+name] = value
		}
	}
	if k.Has("temp") || k.Has("top_k") || k.Has("top_p") || k.Has("min_p") {
		config["do_sample"], config["top_k"] = true, max(Get(k, "top_k", 0), 0)
	}
	text, _ := json.Marshal(config) //nolint:errchkjson // each value has been tried
	return string(text)
}
