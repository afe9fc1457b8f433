package models_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

// withTemplate loads the small Llama, with Mistral's special tokens in place of two of its own.
func withTemplate(t *testing.T, template string) *models.Model {
	vocabulary, err := os.ReadFile(filepath.Join(folder("llama"), "tokenizer.json"))
	require.NoError(t, err)
	renamed := strings.NewReplacer("<|turn|>", "[TOOL_CALLS]", "<|begin|>", "[ARGS]").Replace(string(vocabulary))
	dir := edited(t, "llama", write("tokenizer.json", renamed), write("tokenizer_config.json", "{}"), config(`"max_position_embeddings": 512`))
	return load(t, dir, models.Options{ChatTemplate: template})
}

// dictate makes the model write text and then end. It returns the tokens as they were
// streamed, the result, and the number of tokens that were drawn.
func dictate(t *testing.T, m *models.Model, r models.Request, text string) (tokens []models.Token, result models.Result, drawn int) {
	t.Helper()
	tok, err := m.Tokenizer()
	require.NoError(t, err)
	script, err := tok.Encode(text+"<|end|>", tokenizer.EncodeOptions{Bare: true})
	require.NoError(t, err)
	var draws atomic.Int64
	r.Prompt, r.Hook = "Hi", func(_ []int, logits []float32) { logits[script[draws.Add(1)-1]] = 1e9 }
	stream, err := m.Generate(t.Context(), r)
	require.NoError(t, err)
	tokens = slices.Collect(stream.Tokens())
	result, err = stream.Result()
	require.NoError(t, err)

	var content, reasoning string
	var calls []tokenizer.ToolCall
	for _, token := range tokens {
		content, reasoning = content+token.Text, reasoning+token.Reasoning
		for _, call := range token.Calls() {
			require.Len(t, calls, call.Index)
			calls = append(calls, tokenizer.ToolCall{ID: call.ID, Name: call.Name, Arguments: call.Arguments})
		}
	}
	require.Equal(t, []any{result.Text, result.Reasoning, result.ToolCalls}, []any{content, reasoning, calls})
	return tokens, result, int(draws.Load())
}

func TestStopStrings(t *testing.T) {
	m := withTemplate(t, "{{ messages[0].content }}")
	for _, c := range []struct {
		stops      []string
		text, want string
		limit      int
		finish     models.Finish
	}{
		{[]string{"END"}, "1 EN 2 END 3", "1 EN 2 ", 0, models.FinishStop},
		{[]string{"🙂!"}, "é🙃!🙂?🙂! no", "é🙃!🙂?", 0, models.FinishStop},
		{[]string{"zz", "eav"}, "a weaver", "a w", 0, models.FinishStop}, // inside one token
		{[]string{"1"}, "1", "", 1, models.FinishStop},
		{[]string{"END"}, "1 EN", "1 EN", 0, models.FinishEOS},
		{[]string{"END"}, "1END", "1EN", 3, models.FinishLength},
		{[]string{"[ARGS]"}, "1[TOOL_CALLS]2[ARGS]3", "12", 0, models.FinishStop},
	} {
		_, got, drawn := dictate(t, m, models.Request{Stop: c.stops, MaxTokens: c.limit}, c.text)
		assert.Equal(t, c.want, got.Text)
		assert.Equal(t, c.finish, got.Finish, c.text)
		assert.Len(t, got.IDs, drawn, c.text)
	}
}

func TestAStopStringEndsARequestThatNobodyReads(t *testing.T) {
	m := load(t, folder("llama"), models.Options{MaxBatch: 1})
	tok, err := m.Tokenizer()
	require.NoError(t, err)
	x, err := tok.Encode("x", tokenizer.EncodeOptions{Bare: true})
	require.NoError(t, err)
	var draws atomic.Int64
	_, err = m.Generate(t.Context(), models.Request{Prompt: "Hi", Stop: []string{"xxx"}, Hook: func(_ []int, logits []float32) {
		draws.Add(1)
		logits[x[0]] = 1e9
	}})
	require.NoError(t, err)
	generate(t, m, models.Request{Prompt: "Hi", MaxTokens: 1}) // which waits for the one place
	assert.EqualValues(t, 3, draws.Load())
}

func TestAStopIDHasNoText(t *testing.T) {
	m := withTemplate(t, "{{ messages[0].content }}")
	tokens, _, _ := dictate(t, m, models.Request{}, "123")
	_, got, _ := dictate(t, m, models.Request{StopIDs: []int{tokens[2].ID}, Stop: []string{"23"}}, "123")
	assert.Equal(t, "12", got.Text)
	assert.Equal(t, models.FinishStop, got.Finish)
}

func TestParsedReplies(t *testing.T) {
	const (
		hermes  = "{{ tools | length if tools }}<tool_call></think>:{{ '<think>' if thinking }}"
		mistral = "{{ tools | length }}[TOOL_CALLS][ARGS]"
		call    = `<tool_call>{"name": "f", "arguments": {"x": 1}}</tool_call>`
		reply   = "<think>Hm.</think>\nYes.\n" + call + call
	)
	tools := []tokenizer.Tool{{Name: "f"}}
	loaded := map[string]*models.Model{hermes: withTemplate(t, hermes), mistral: withTemplate(t, mistral)}
	for name, c := range map[string]struct {
		template              string
		request               models.Request
		text, want, reasoning string
		calls                 int
	}{
		"unparsed":      {hermes, models.Request{}, reply, reply, "", 0},
		"no tools":      {hermes, models.Request{Parse: true}, reply, "Yes.\n" + call + call, "Hm.", 0},
		"tools":         {hermes, models.Request{Tools: tools}, reply, "Yes.", "Hm.", 2},
		"single":        {hermes, models.Request{Tools: tools, ToolChoice: models.ToolChoice{Single: true}}, reply, "Yes.", "Hm.", 1},
		"none":          {hermes, models.Request{Tools: tools, ToolChoice: models.ToolChoice{Mode: models.ToolsNone}}, call, call, "", 0},
		"opened":        {hermes, models.Request{Parse: true, Variables: map[string]any{"thinking": true}}, "Hm.</think>Yes.", "Yes.", "Hm.", 0},
		"stopped":       {hermes, models.Request{Tools: tools, Stop: []string{", "}}, call, `{"name": "f"`, "", 0},
		"schema":        {hermes, models.Request{Tools: tools, Schema: json.RawMessage(`{"type": "string"}`)}, `<think>Hm.</think>"<tool_call>"`, `"<tool_call>"`, "Hm.", 0},
		"schema alone":  {hermes, models.Request{Schema: json.RawMessage(`{"type": "integer"}`)}, `<think>Hm.</think>12`, "12", "Hm.", 0},
		"special":       {mistral, models.Request{Tools: tools}, `Y[ARGS]es.[TOOL_CALLS]f[ARGS]{"x": 1}`, "Yes.", "", 1},
		"special stop":  {mistral, models.Request{Tools: tools, Stop: []string{".!"}}, `Yes.[TOOL_CALLS]f[ARGS]{"x": 1}`, "Yes.", "", 1},
		"special limit": {mistral, models.Request{Tools: tools, MaxTokens: 4}, `[TOOL_CALLS]f[ARGS]{"x": 1}`, "f {", "", 0},
	} {
		_, got, _ := dictate(t, loaded[c.template], c.request, c.text)
		assert.Equal(t, c.want, got.Text, name)
		assert.Equal(t, c.reasoning, got.Reasoning, name)
		require.Len(t, got.ToolCalls, c.calls, name)
		for i, made := range got.ToolCalls {
			assert.Regexp(t, `^[a-zA-Z0-9]{9} f \{"x": 1\}$`, made.ID+" "+made.Name+" "+made.Arguments, name)
			assert.True(t, i == 0 || made.ID != got.ToolCalls[0].ID, name)
		}
	}
}

func TestAPromptsFaultNamesItsField(t *testing.T) {
	m, untokenized := load(t, folder("llama"), models.Options{}), load(t, folder("gpt2"), models.Options{})
	tools, ids := []tokenizer.Tool{{Name: "f"}}, []int{1}
	for _, c := range []struct {
		model       *models.Model
		request     models.Request
		field, want string
	}{
		{m, models.Request{Prompt: strings.Repeat("x", 200)}, "Prompt", "the context holds"},
		{m, models.Request{Messages: []tokenizer.Message{{Parts: []string{strings.Repeat("x", 1<<20)}}}}, "Messages", "the context holds"},
		{m, models.Request{IDs: make([]int, 129)}, "IDs", "the context holds"},
		{m, models.Request{IDs: []int{300}}, "IDs", "outside the vocabulary"},
		{m, models.Request{Messages: []tokenizer.Message{{Content: "\xff"}}}, "Messages", "not UTF-8"},
		{m, models.Request{Prompt: "Hi", Tools: tools}, "Tools", "never reads tools"},
		{m, models.Request{Prompt: "Hi", Raw: true, Tools: tools}, "Tools", "does not use"},
		{m, models.Request{Prompt: "Hi", Tools: []tokenizer.Tool{{Name: "a b"}}}, "Tools", "without spaces"},
		{m, models.Request{Prompt: "Hi", Tools: make([]tokenizer.Tool, models.MaxTools+1)}, "Tools", "the limit is"},
		{m, models.Request{Prompt: "Hi", Tools: tools, ToolChoice: models.ToolChoice{Name: "g"}}, "ToolChoice", `"g" is not one`},
		{m, models.Request{Prompt: "Hi", ToolChoice: models.ToolChoice{Mode: models.ToolsRequired}}, "ToolChoice", "has no tools"},
		{m, models.Request{Prompt: "Hi", Variables: map[string]any{"x": json.RawMessage("{")}}, "Variables", `"x"`},
		{m, models.Request{IDs: ids, Variables: map[string]any{"x": 1}}, "Variables", "does not use"},
		{m, models.Request{IDs: ids, Stop: []string{""}}, "Stop", "from 1 to 256 bytes"},
		{m, models.Request{IDs: ids, Stop: make([]string, models.MaxStops+1)}, "Stop", "the limit is"},
		{untokenized, models.Request{Prompt: "Hi"}, "Prompt", "no tokenizer.json"},
		{untokenized, models.Request{IDs: ids, Stop: []string{"x"}}, "Stop", "no tokenizer.json"},
		{untokenized, models.Request{IDs: ids, Parse: true}, "Parse", "no tokenizer.json"},
	} {
		_, err := c.model.Generate(t.Context(), c.request)
		var fault *models.RequestError
		require.ErrorAs(t, err, &fault, c.want)
		assert.Equal(t, c.field, fault.Field, c.want)
		assert.ErrorContains(t, err, c.want)
		if c.want == "the context holds" {
			assert.ErrorIs(t, err, models.ErrTooLong)
		} else {
			assert.NotErrorIs(t, err, models.ErrTooLong)
		}
	}
}
