package serve_test

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/weft/weft/internal/npy"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

func fromTransformers(dir string) (prompt, greedy []int) {
	expected := gjson.ParseBytes(ranktest.Must(os.ReadFile(dir + "/expected.json")))
	return ints(expected.Get("prompt_ids").Array()), ints(expected.Get("greedy_ids").Array())
}

func TestCompletionsAreThoseOfTransformers(t *testing.T) {
	prompt, greedy := fromTransformers(llama)
	s := start(t, load(t, llama, models.Options{Mesh: mesh.Config{Shape: mesh.Shape{2}}}), serve.Options{Name: "org/tiny"})
	request := object{"model": "org/tiny", "prompt": prompt, "return_token_ids": true}

	a := s.ok(completions, request)
	ended := slices.Index(greedy, endID) + 1
	require.Equal(t, greedy[:ended], ints(a.Get("choices.0.token_ids").Array()))
	require.Equal(t, []string{"text_completion", "org/tiny", "stop"}, texts(a.Get("[object,model,choices.0.finish_reason]").Array()))
	require.Equal(t, []int{len(prompt), ended, len(prompt) + ended}, ints(a.Get("usage.[prompt_tokens,completion_tokens,total_tokens]").Array()))

	request["ignore_eos"] = true
	a = s.ok(completions, request)
	require.Equal(t, greedy[:16], ints(a.Get("choices.0.token_ids").Array()), "the protocol's default length")
	require.Equal(t, ranktest.Must(s.model.Tokenizer()).Decode(greedy[:16]), a.Get("choices.0.text").Str)

	events := s.stream(completions, with(request, object{"stream_options": object{"include_usage": true}}))
	require.Equal(t, a.Get("choices.0.text").Str, joined(gather(events, 0, "text")))
	require.Equal(t, []string{"length"}, texts(gather(events, 0, "finish_reason")))
	require.Len(t, slices.Compact(texts(events.Get("#.id").Array())), 1)
	require.Equal(t, []int{16}, ints(events.Get("#.usage.completion_tokens").Array()))
	require.Equal(t, "[]", events.Get("@reverse.0.choices").Raw)
	require.Empty(t, s.stream(completions, request).Get("#.usage").Array())
}

func TestEchoGivesThePromptsLogProbabilities(t *testing.T) {
	prompt, greedy := fromTransformers(llama)
	_, logits, err := npy.Read(bytes.NewReader(ranktest.Must(os.ReadFile(llama + "/logits.npy"))))
	require.NoError(t, err)
	s := tiny(t)
	// Penalties and the temperature must not show in them.
	request := object{"prompt": prompt, "echo": true, "logprobs": 3, "max_tokens": 1, "temperature": 0.5, "top_k": 1, "presence_penalty": 1}
	a := s.ok(completions, request)
	got := a.Get("choices.0.logprobs")
	require.Equal(t, "[null,null]", got.Get("[token_logprobs.0,top_logprobs.0]").Raw)
	ids := slices.Concat(prompt, greedy[:1])
	require.Len(t, got.Get("tokens").Array(), len(ids))
	for at, row := range slices.Collect(slices.Chunk(logits, s.model.Vocabulary())) {
		sum := 0.0
		for _, logit := range row {
			sum += math.Exp(float64(logit))
		}
		require.InDelta(t, float64(row[ids[at+1]])-math.Log(sum), got.Get("token_logprobs").Array()[at+1].Num, 1e-4)
		var top []float64
		for _, logProb := range got.Get("top_logprobs").Array()[at+1].Map() {
			top = append(top, logProb.Num+math.Log(sum))
		}
		require.InDeltaSlice(t, slices.Sorted(slices.Values(row))[len(row)-3:], slices.Sorted(slices.Values(top))[len(top)-3:], 1e-4)
	}

	events := s.stream(completions, request)
	require.Equal(t, a.Get("choices.0.text").Str, joined(gather(events, 0, "text")))
	for _, key := range []string{"tokens", "token_logprobs", "text_offset"} {
		require.Equal(t, texts(got.Get(key).Array()), texts(gather(events, 0, "logprobs."+key)), key)
	}

	only := s.ok(completions, with(request, object{"max_tokens": 0}))
	require.Equal(t, texts(got.Get("token_logprobs").Array())[:len(prompt)], texts(only.Get("choices.0.logprobs.token_logprobs").Array()))
	require.Equal(t, []int{len(prompt), 0}, ints(only.Get("usage.[prompt_tokens,completion_tokens]").Array()))
}

func TestOffsetsPointAtTheirTokens(t *testing.T) {
	const prompt = "naïve 糸<|turn|> the weft"
	a := tiny(t).ok(completions, object{"prompt": prompt, "echo": true, "logprobs": 0, "max_tokens": 0})
	require.Equal(t, prompt, a.Get("choices.0.text").Str)
	tokens, offsets := texts(a.Get("choices.0.logprobs.tokens").Array()), ints(a.Get("choices.0.logprobs.text_offset").Array())
	require.Equal(t, "<|begin|>", tokens[0])
	require.Contains(t, tokens, `bytes:\xe7`)
	for i := 1; i < len(tokens); i++ {
		rest := string([]rune(prompt)[offsets[i]:])
		require.True(t, strings.HasPrefix(tokens[i], "bytes:") || strings.HasPrefix(rest, tokens[i]), "%q at %q", tokens[i], rest)
	}
}

func TestListsOfPromptsAndSamples(t *testing.T) {
	s := tiny(t)
	request := object{"n": 3, "seed": -7, "temperature": 1, "max_tokens": 10, "ignore_eos": true}
	for _, prompts := range [][]any{{"warp", "and weft"}, {[]int{5, 6, 7}, []int{8}}} {
		var want []string
		tokens := 0
		for _, prompt := range prompts {
			alone := s.ok(completions, with(request, object{"prompt": prompt}))
			want, tokens = append(want, texts(alone.Get("choices.#.text").Array())...), tokens+int(alone.Get("usage.prompt_tokens").Int())
		}
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(want))), 6, "samples under one seed differ")
		a, events := s.ok(completions, with(request, object{"prompt": prompts})), s.stream(completions, with(request, object{"prompt": prompts}))
		require.Equal(t, want, texts(a.Get("choices.#.text").Array()))
		require.Equal(t, []int{0, 1, 2, 3, 4, 5}, ints(a.Get("choices.#.index").Array()))
		require.Equal(t, []int{tokens, 60}, ints(a.Get("usage.[prompt_tokens,completion_tokens]").Array()))
		for index, text := range want {
			require.Equal(t, text, joined(gather(events, index, "text")))
			require.Len(t, gather(events, index, "finish_reason"), 1)
		}
	}
}

func TestEachParameterReachesTheModel(t *testing.T) {
	prompt, greedy := fromTransformers(llama)
	s := start(t, load(t, edited(t, map[string]string{"generation_config.json": `{"do_sample": true, "temperature": 0.9, "top_k": 40}`}), models.Options{}), serve.Options{})
	request := object{"prompt": prompt, "max_tokens": 40, "ignore_eos": true, "seed": 3, "return_token_ids": true}
	ask := func(more object) []int {
		return ints(s.ok(completions, with(request, more)).Get("choices.0.token_ids").Array())
	}
	base := models.Request{IDs: prompt, MaxTokens: 40, IgnoreEOS: true, Seed: 3, Temperature: 0.9, TopK: 40}
	plain := ask(nil)
	require.Equal(t, generated(t, s.model, base).IDs, plain, "the checkpoint's defaults")
	for _, c := range []struct {
		more object
		edit func(*models.Request)
	}{
		{object{"temperature": 2}, func(r *models.Request) { r.Temperature = 2 }},
		{object{"top_k": 2}, func(r *models.Request) { r.TopK = 2 }},
		{object{"top_k": -1}, func(r *models.Request) { r.TopK = 0 }},
		{object{"top_p": 0.3}, func(r *models.Request) { r.TopP = 0.3 }},
		{object{"top_p": 0}, func(r *models.Request) { r.Temperature = 0 }},
		{object{"min_p": 0.5}, func(r *models.Request) { r.MinP = 0.5 }},
		{object{"seed": uint64(math.MaxUint64)}, func(r *models.Request) { r.Seed = math.MaxUint64 }},
		{object{"repetition_penalty": 3}, func(r *models.Request) { r.RepetitionPenalty = 3 }},
		{object{"presence_penalty": -2}, func(r *models.Request) { r.PresencePenalty = -2 }},
		{object{"frequency_penalty": -2}, func(r *models.Request) { r.FrequencyPenalty = -2 }},
		{object{"logit_bias": object{"7": 100}}, func(r *models.Request) { r.Bias = map[int]float64{7: 100} }},
		{object{"stop_token_ids": plain[4:5]}, func(r *models.Request) { r.StopIDs = plain[4:5] }},
		{object{"max_completion_tokens": 5}, func(r *models.Request) { r.MaxTokens = 5 }},
	} {
		r := base
		c.edit(&r)
		got := ask(c.more)
		require.Equal(t, generated(t, s.model, r).IDs, got, c.more)
		require.NotEqual(t, plain, got, c.more)
	}
	require.Equal(t, greedy, ask(object{"temperature": 0})[:len(greedy)])
	require.Equal(t, plain, ask(object{"temperature": nil, "user": "u", "best_of": 1, "suffix": "", "stop": []string{}, "metadata": object{"a": "b"}}))
	require.NotEqual(t, ask(object{"seed": nil}), ask(object{"seed": nil}))
}

func TestCachedTokensAndSalts(t *testing.T) {
	s := tiny(t)
	cached := func(salt string) int64 {
		a := s.ok(completions, object{"prompt": slices.Repeat([]int{9, 8, 7}, 30), "max_tokens": 2, "cache_salt": salt})
		return a.Get("usage.prompt_tokens_details.cached_tokens").Int()
	}
	require.Zero(t, cached(""))
	require.GreaterOrEqual(t, cached(""), int64(64))
	require.Zero(t, cached("a"))
	require.Zero(t, cached("b"))
	require.GreaterOrEqual(t, cached("a"), int64(64))
	require.GreaterOrEqual(t, s.metric("weft_cached_prompt_tokens_total"), 128.0)
}

func TestWithNoTokenizerEachTokenIsAnEvent(t *testing.T) {
	prompt, greedy := fromTransformers(fixtures + "gpt2")
	s := start(t, load(t, fixtures+"gpt2", models.Options{}), serve.Options{})
	events := s.stream(completions, object{"prompt": prompt, "max_tokens": 8, "ignore_eos": true, "logprobs": 1})
	require.Equal(t, greedy[:8], ints(gather(events, 0, "token_ids")))
	require.Len(t, events.Array(), 8+1)
	s.refuses(completions, object{"prompt": "text"}, "prompt", "no tokenizer.json")
	s.refuses(chats, object{"messages": says("text")}, "messages", "no tokenizer.json")
	s.refuses(embeddings, object{"input": "text"}, "input", "no tokenizer.json")
}
