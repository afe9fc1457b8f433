package gguf

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSamplingHasTheNamesOfTransformers(t *testing.T) {
	for want, keys := range map[string]object{
		`{}`: {},
		`{"do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.95}`: {"temp": float64(float32(0.6)), "top_k": 20, "top_p": float64(float32(0.95))},
		`{"do_sample": true, "top_k": 0, "min_p": "NaN"}`:                     {"min_p": math.NaN()},
		`{"repetition_penalty": 1.05, "general.sampling.mirostat": 2}`:        {"penalty_repeat": float64(float32(1.05)), "mirostat": 2},
	} {
		s := &Set{metadata: object{"general.name": "a model"}}
		for name, value := range keys {
			s.metadata["general.sampling."+name] = value
		}
		require.JSONEq(t, want, s.generationConfig())
	}
}
