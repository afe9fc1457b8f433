package serve_test

import (
	"bytes"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

func (s *site) refuses(path string, body any, param, words string) {
	s.t.Helper()
	a := s.ask(path, body)
	assert.Equal(s.t, http.StatusBadRequest, a.status, "%.200v: %s", body, a.text)
	assert.Equal(s.t, []string{"invalid_request_error", param}, texts(a.Get("error.[type,param]").Array()), a.text)
	assert.Contains(s.t, a.Get("error.message").Str, words)
}

const (
	aChat   = `"messages":[{"role":"user","content":"hi"}],"max_tokens":2,`
	aPrompt = `"prompt":"hi","max_tokens":2,`
)

var badRequests = []struct{ path, keys, param, words string }{
	{chats, ``, "messages", "required"},
	{chats, `"messages":"hi"`, "messages", "must be a list"},
	{chats, `"messages":[null]`, "messages[0]", "must be an object"},
	{chats, `"messages":[{"content":"hi"}]`, "messages[0].role", "required"},
	{chats, `"messages":[{"role":"user"}]`, "messages[0].content", "required"},
	{chats, `"messages":[{"role":"narrator","content":"hi"}]`, "messages[0].role", "narrator"},
	{chats, `"messages":[{"role":"user","content":7}]`, "messages[0].content", "must be a string"},
	{chats, `"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:,"}}]}]`, "messages[0].content[0].type", "image_url"},
	{chats, `"messages":[{"role":"assistant","audio":{"id":"a"}}]`, "messages[0].audio", "not supported"},
	{chats, `"messages":[{"role":"assistant","tool_calls":[{"function":{}}]}]`, "messages[0].tool_calls[0].function.name", "required"},
	{chats, aChat + `"max_completion_tokens":0`, "max_completion_tokens", "at least 1"},
	{chats, aChat + `"temperature":"hot"`, "temperature", "must be a number"},
	{chats, aChat + `"temperature":-1`, "temperature", "negative"},
	{chats, aChat + `"temperature":1e999`, "temperature", "must be a number"},
	{chats, aChat + `"top_p":1.5`, "top_p", "0 to 1"},
	{chats, aChat + `"top_k":-2`, "top_k", "negative"},
	{chats, aChat + `"top_k":1.5`, "top_k", "whole number"},
	{chats, aChat + `"min_p":2`, "min_p", "0 to 1"},
	{chats, aChat + `"seed":"x"`, "seed", "whole number"},
	{chats, aChat + `"n":0`, "n", "at least 1"},
	{chats, aChat + `"n":129`, "n", "at most 128"},
	{chats, aChat + `"presence_penalty":3`, "presence_penalty", "at most 2"},
	{chats, aChat + `"repetition_penalty":0`, "repetition_penalty", "above 0"},
	{chats, aChat + `"logit_bias":{"the":1}`, "logit_bias.the", "not a token id"},
	{chats, aChat + `"logit_bias":{"5":101}`, "logit_bias.5", "at most 100"},
	{chats, aChat + `"logit_bias":{"300":1}`, "logit_bias", "300"},
	{chats, aChat + `"stop":[1]`, "stop[0]", "must be a string"},
	{chats, aChat + `"stop":[""]`, "stop", "1 to 256 bytes"},
	{chats, aChat + `"stop":[` + strings.Repeat(`"a",`, 64) + `"a"]`, "stop", "64"},
	{chats, aChat + `"stop_token_ids":[300]`, "stop_token_ids", "300"},
	{chats, aChat + `"top_logprobs":2`, "top_logprobs", "needs logprobs"},
	{chats, aChat + `"logprobs":true,"top_logprobs":21`, "top_logprobs", "at most 20"},
	{chats, aChat + `"stream":"yes"`, "stream", "true or false"},
	{chats, aChat + `"response_format":{"type":"xml"}`, "response_format.type", "xml"},
	{chats, aChat + `"response_format":{"type":"json_schema","json_schema":{"name":"a"}}`, "response_format.json_schema.schema", "required"},
	{chats, aChat + `"stream":true,"response_format":{"type":"json_schema","json_schema":{"schema":{"type":"colour"}}}`, "response_format", "colour"},
	{chats, aChat + `"ignore_eos":true,"response_format":{"type":"json_object"}`, "ignore_eos", "schema"},
	{chats, aChat + `"tools":[{"type":"custom"}]`, "tools[0]", "custom"},
	{chats, aChat + `"tool_choice":"any"`, "tool_choice", "any"},
	{chats, aChat + `"tool_choice":"required"`, "tool_choice", "tool"},
	{chats, aChat + `"tool_choice":{"type":"function","function":{"name":"absent"}}`, "tool_choice", "tool"},
	{chats, aChat + `"chat_template_kwargs":[1]`, "chat_template_kwargs", "must be an object"},
	{chats, aChat + `"reasoning_effort":"high"`, "reasoning_effort", "chat template"},
	{chats, aChat + `"modalities":["audio"]`, "modalities", "not supported"},
	{chats, aChat + `"functions":[{"name":"f"}]`, "functions", "not supported"},
	{chats, aChat + `"Temperature":1`, "Temperature", "not supported"},
	{chats, aChat + `"skip_special_tokens":false`, "skip_special_tokens", "not supported"},
	{chats, `"messages":[{"role":"user","content":"` + strings.Repeat("x", 200) + `"}],"stream":true`, "messages", "the context holds 128"},

	{completions, ``, "prompt", "required"},
	{completions, `"prompt":""`, "prompt", "empty"},
	{completions, `"prompt":[ ]`, "prompt", "empty"},
	{completions, `"prompt":7`, "prompt", "must be a string"},
	{completions, `"prompt":[1,null]`, "prompt", "token ids"},
	{completions, `"prompt":[[1],[300]],"stream":true`, "prompt[1]", "outside the vocabulary"},
	{completions, `"prompt":[-1],"echo":true,"max_tokens":0`, "prompt", "outside the vocabulary"},
	{completions, `"prompt":[` + strings.Repeat(`"a",`, 2048) + `"a"]`, "prompt", "2048"},
	{completions, `"prompt":[` + strings.Repeat(`"a",`, 15) + `"a"],"n":128`, "n", "2048 sequences"},
	{completions, `"prompt":[` + strings.Repeat(`"a",`, 15) + `"a"],"n":128,"logprobs":20,"max_tokens":128`, "logprobs", "the limit is 4194304"},
	{completions, `"prompt":"a","max_tokens":0`, "max_tokens", "at least 1"},
	{completions, aPrompt + `"logprobs":true`, "logprobs", "whole number"},
	{completions, aPrompt + `"best_of":2`, "best_of", "not supported"},
	{completions, aPrompt + `"suffix":"end"`, "suffix", "not supported"},

	{embeddings, `"input":[]`, "input", "required"},
	{embeddings, `"input":[[1,2]]`, "input[0]", "must be a string"},
	{embeddings, `"input":"` + strings.Repeat("x", 200) + `"`, "input", "the context holds 128"},
	{embeddings, `"input":"a","encoding_format":"int8"`, "encoding_format", "int8"},
	{embeddings, `"input":"a","dimensions":8`, "dimensions", "own 96"},
	{embeddings, `"input":"a","prompt_name":"absent"`, "prompt_name", "absent"},
}

func TestBadRequestsNameTheirField(t *testing.T) {
	s := tiny(t)
	for _, c := range badRequests {
		s.refuses(c.path, "{"+c.keys+"}", c.param, c.words)
	}
	for body, words := range map[string]string{
		"":                        "not JSON",
		`{"prompt":"a"} {}`:       "at byte 16",
		"null":                    "a JSON object",
		"[]":                      "a JSON object",
		"{\"prompt\":\"\xe9\"}":   "not UTF-8",
		strings.Repeat("[", 1000): "the limit is 128",
		"[" + strings.Repeat("{},", 1<<18) + "{}]": "the limit is 262144",
	} {
		s.refuses(completions, body, "", words)
	}
	require.Equal(t, "context_length_exceeded", s.ask(completions, object{"prompt": make([]int, 129)}).Get("error.code").Str)
	s.ok(completions, `{"prompt":"\"`+strings.Repeat("[", 100)+`","user":"\\\"`+strings.Repeat("[", 200)+`"}`)
	s.untilIdle()
}

func TestPathsMethodsAndModels(t *testing.T) {
	s := start(t, load(t, llama, models.Options{}), serve.Options{Name: "org/tiny"})
	list := s.ok("/v1/models", nil)
	require.Equal(t, []string{"list", "org/tiny", "128"}, texts(list.Get("[object,data.0.id,data.0.max_model_len]").Array()))
	require.Equal(t, list.Get("data.0").Raw, strings.TrimSpace(s.ok("/v1/models/org/tiny", nil).text))
	s.ok("/health", nil)
	for _, c := range []struct {
		path   string
		body   any
		status int
		code   string
	}{
		{"/v1/models/other", nil, http.StatusNotFound, "model_not_found"},
		{completions, object{"prompt": "a", "model": "other"}, http.StatusNotFound, "model_not_found"},
		{"/v1/responses", object{}, http.StatusNotFound, "not_found"},
		{chats, nil, http.StatusMethodNotAllowed, "method_not_allowed"},
		{"/metrics", object{}, http.StatusMethodNotAllowed, "method_not_allowed"},
	} {
		a := s.ask(c.path, c.body)
		require.Equal(t, []any{c.status, c.code}, []any{a.status, a.Get("error.code").Str}, c.path)
	}

	s.ok(completions, object{"prompt": []int{4, 5, 6}, "max_tokens": 5, "ignore_eos": true})
	for name, want := range map[string]float64{
		`weft_requests_total{path="/v1/completions",status="200"}`: 1, `weft_requests_total{path="other",status="404"}`: 1,
		"weft_prompt_tokens_total": 3, "weft_generated_tokens_total": 5, "weft_first_token_seconds_count": 1, `weft_token_gap_seconds_bucket{le="+Inf"}`: 4,
	} {
		assert.Equal(t, want, s.metric(name), name)
	}
	require.Positive(t, s.metric("weft_cache_capacity_tokens"))
}

// FuzzRequest holds that no body is the server's fault, and that every answer is JSON.
func FuzzRequest(f *testing.F) {
	paths := []string{chats, completions, embeddings}
	for _, c := range badRequests {
		if len(c.keys) < 300 {
			f.Add(uint8(slices.Index(paths, c.path)), []byte("{"+c.keys+"}"))
		}
	}
	f.Add(uint8(0), []byte(`{`+aChat+`"n":2,"stream":true,"stop":"a","logprobs":true,"top_logprobs":2,"logit_bias":{"4":-3},"response_format":{"type":"json_object"}}`))
	f.Add(uint8(1), []byte(`{"prompt":["a",[1,2]],"echo":true,"logprobs":1,"temperature":1,"min_p":0.1,"repetition_penalty":1.1,"max_tokens":2}`))
	f.Add(uint8(2), []byte(`{"input":["a",""],"encoding_format":"base64"}`))
	server, err := serve.New(load(f, llama, models.Options{Context: 32, MaxBatch: 4}), serve.Options{MaxQueue: 4})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, path uint8, body []byte) {
		w := httptest.NewRecorder()
		server.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost"+paths[int(path)%len(paths)], bytes.NewReader(body)))
		a := answer{text: w.Body.String()}
		require.Less(t, w.Code, http.StatusInternalServerError, a.text)
		if w.Header().Get("Content-Type") == "text/event-stream" {
			events, done := a.events()
			require.True(t, gjson.Valid(events.Raw) && (done || events.Get("@reverse.0.error.type").Str == "invalid_request_error"), a.text)
		} else {
			require.True(t, gjson.Valid(a.text), a.text)
			require.Equal(t, w.Code != http.StatusOK, gjson.Get(a.text, "error.message").Str != "", a.text)
		}
	})
}

func TestErrorsNameNoFolderOfTheServer(t *testing.T) {
	for _, c := range []struct{ file, text, path, keys, want string }{
		{"chat_template.jinja", "{{ raise_exception('no a/b') }}", chats, aChat + `"n":1`, `^messages: chat template in chat_template.jinja: no a/b$`},
		{"tokenizer.json", "{", completions, `"prompt":"a"`, `^prompt: tokenizer.json: line 1: [^/]*$`},
		{"modules.json", "[{}]", embeddings, `"input":"a"`, `^input: modules.json: [^/]*$`},
	} {
		dir := filepath.Join(t.TempDir(), "my models")
		require.NoError(t, os.Rename(edited(t, map[string]string{c.file: c.text}), dir))
		require.Regexp(t, c.want, start(t, load(t, dir, models.Options{}), serve.Options{}).ask(c.path, "{"+c.keys+"}").Get("error.message").Str)
	}
}

func TestAFaultInOneRequestHarmsNoOther(t *testing.T) {
	core, logs := observer.New(zap.ErrorLevel)
	s := start(t, load(t, llama, models.Options{}), serve.Options{Logger: zap.New(core), Defaults: &models.Request{Hook: func(ids []int, logits []float32) {
		if ids[0] == 9 {
			logits[0] = float32(math.NaN())
		}
	}}})
	a := s.ask(completions, object{"prompt": [][]int{{4}, {9}}})
	require.Equal(t, []any{http.StatusInternalServerError, "server_error"}, []any{a.status, a.Get("error.type").Str}, a.text)
	events, done := s.ok(completions, object{"prompt": []int{9}, "stream": true}).events()
	require.Equal(t, []any{false, "server_error"}, []any{done, events.Get("0.error.type").Str})
	require.Contains(t, fmt.Sprint(logs.All()[0].ContextMap()), "NaN")
	s.ok(completions, short)
	s.untilIdle()
}
