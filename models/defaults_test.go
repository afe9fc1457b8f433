package models_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/models"
)

func TestDefaults(t *testing.T) {
	for _, c := range []struct {
		file    string
		want    models.Request
		refusal string
	}{
		{file: ``},
		{file: `{"do_sample": true}`, want: models.Request{Temperature: 1, TopK: 50}},
		{file: `{"do_sample": true, "temperature": 0.6, "top_p": 0.9, "top_k": 0, "min_p": 0.05}`, want: models.Request{Temperature: 0.6, TopP: 0.9, MinP: 0.05}},
		{file: `{"do_sample": true, "temperature": null, "top_k": -1, "top_p": null}`, want: models.Request{Temperature: 1}},
		{file: `{"do_sample": true, "top_p": 0}`, want: models.Request{Temperature: 1, TopK: 1}},
		{file: `{"temperature": 0.7, "top_k": 20.0, "repetition_penalty": 1.05}`, want: models.Request{TopK: 20, RepetitionPenalty: 1.05}},
		{file: `{"presence_penalty": 1.5, "frequency_penalty": 0.5, "max_new_tokens": 9}`, want: models.Request{PresencePenalty: 1.5, FrequencyPenalty: 0.5, MaxTokens: 9}},
		{file: `{"stop_strings": "a", "suppress_tokens": [7]}`, want: models.Request{Stop: []string{"a"}, Bias: map[int]float64{7: math.Inf(-1)}}},
		{file: `{"num_beams": 1, "typical_p": 1.0, "bad_words_ids": [], "token_healing": false, "top_h": null, "max_length": 20, "use_cache": true}`},
		{file: `{"num_beams": 4, "top_k": 3, "bad_words_ids": [[5]]}`, want: models.Request{TopK: 3}, refusal: "does not implement: bad_words_ids = [[5]], num_beams = 4"},
		{file: `{"forced_bos_token_id": 0}`, refusal: "forced_bos_token_id = 0"},
		{file: `{"watermarking_config": {"bias": 2}}`, refusal: "watermarking_config"},
		{file: `{"general.sampling.penalty_last_n": 64}`},
		{file: `{"general.sampling.penalty_last_n": 64, "repetition_penalty": 1.1}`, want: models.Request{RepetitionPenalty: 1.1}, refusal: "penalty_last_n = 64"},
		{file: `{"do_sample": true, "temperature": "warm"}`, refusal: "temperature"},
		{file: `{"top_p": 7}`, refusal: "generation config: top-p"},
		{file: `{"suppress_tokens": [300]}`, refusal: "suppress_tokens"},
	} {
		m := load(t, edited(t, "llama", write("generation_config.json", c.file)), models.Options{})
		for range 2 {
			got, err := m.Defaults()
			if require.Equal(t, c.want, got, c.file); c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
				require.NotErrorAs(t, err, new(*models.RequestError))
			}
			clear(got.Bias) // which is the caller's own
			clear(got.Stop)
		}
		want := expected(t, "llama")
		require.Equal(t, want.GreedyIDs[:2], generate(t, m, models.Request{IDs: want.PromptIDs, MaxTokens: 2}).IDs, "defaults that nobody asked for")
	}
}
