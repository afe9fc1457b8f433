package models_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/need"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

const (
	personSchema = `{"type":"object","properties":{"name":{"type":"string","maxLength":12},"age":{"type":"integer","minimum":0,"maximum":150},
		"born":{"type":"string","format":"date"},"tags":{"type":"array","items":{"enum":["a","é"]},"maxItems":2}},"required":["name","age"],"additionalProperties":false}`
	placeSchema = `{"type":"object","properties":{"zip":{"type":"string","pattern":"^[1-9]\\d{2}$"},"exact":{"type":"boolean"}},"required":["zip"],"additionalProperties":false}`
)

var schemaTools = []tokenizer.Tool{{Name: "add_person", Parameters: []byte(personSchema)}, {Name: "add_place", Parameters: []byte(placeSchema)}, {Name: "add"}}

func requireFits(t *testing.T, schema []byte, text string) {
	t.Helper()
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	require.NoError(t, c.AddResource("urn:test", ranktest.Must(jsonschema.UnmarshalJSON(strings.NewReader(string(schema))))))
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, "%q", text)
	require.NoError(t, c.MustCompile("urn:test").Validate(value), "%q", text)
}

func requireCallsFit(t *testing.T, result models.Result) {
	t.Helper()
	require.Empty(t, strings.TrimSpace(result.Text))
	require.NotEmpty(t, result.ToolCalls)
	for _, call := range result.ToolCalls {
		schema, ok := map[string]string{"add_person": personSchema, "add_place": placeSchema, "add": `{"const":{}}`}[call.Name]
		require.True(t, ok, call.Name)
		requireFits(t, []byte(schema), call.Arguments)
	}
}

// byteLevelTokenizer is a tokenizer.json whose ids are the 256 bytes, the pieces, and then the special tokens.
func byteLevelTokenizer(pieces, special []string) string {
	var letters [256]rune
	vocabulary, spare := map[string]int{}, rune(256)
	for b := range rune(256) {
		if letters[b] = b; b <= ' ' || b >= 0x7F && b <= 0xA0 || b == 0xAD {
			letters[b], spare = spare, spare+1
		}
		vocabulary[string(letters[b])] = int(b)
	}
	for _, piece := range pieces {
		var spelled []rune
		for _, b := range []byte(piece) {
			spelled = append(spelled, letters[b])
		}
		vocabulary[string(spelled)] = len(vocabulary)
	}
	type object = map[string]any
	added := []object{}
	for _, token := range special {
		added = append(added, object{"id": len(vocabulary) + len(added), "content": token, "special": true})
	}
	return string(ranktest.Must(json.Marshal(object{
		"model": object{"type": "BPE", "vocab": vocabulary, "merges": []string{}}, "added_tokens": added,
		"pre_tokenizer": object{"type": "ByteLevel", "add_prefix_space": false}, "decoder": object{"type": "ByteLevel"},
	})))
}

// babbler is a model of random weights, whose template has the given text and whose special tokens
// follow the end token, 260.
func babbler(t *testing.T, template string, special ...string) *models.Model {
	opt := inFloat32(mesh.Config{})
	opt.RandomWeights = true
	return load(t, edited(t, "llama", remove("generation_config.json"), remove("tokenizer_config.json"),
		keys("config.json", `"eos_token_id": 260, "max_position_embeddings": 2048`),
		write("tokenizer.json", byteLevelTokenizer([]string{`{"`, `":`, `",`, `"}`}, append([]string{"<|eos|>"}, special...))),
		write("chat_template.jinja", "{% if tools %}{{ tools[0].function.name }}{% endif %}{{ messages[0].content }}"+template)), opt)
}

func TestRepliesFitTheirSchema(t *testing.T) {
	m := load(t, edited(t, "llama", keys("config.json", `"max_position_embeddings": 1024`)), inFloat32(mesh.Config{}))
	for _, r := range []models.Request{{Prompt: "Hi"}, {Prompt: "Hi", Raw: true}, {IDs: []int{7}}} {
		r.Schema, r.Temperature = []byte(personSchema), 2
		streams, err := m.Samples(t.Context(), r, 8)
		require.NoError(t, err)
		for _, stream := range streams {
			result, err := stream.Result()
			require.NoError(t, err)
			require.Equal(t, models.FinishEOS, result.Finish)
			requireFits(t, r.Schema, result.Text)
		}
	}
}

func TestForcedRepliesInEachFormat(t *testing.T) {
	deepSeek := "<｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜> <｜tool▁call▁end｜> <｜tool▁sep｜>"
	for _, c := range []struct {
		name, template, special string
		reasons                 bool
	}{
		{"hermes in plain text", "", "", false},
		{"qwen3", "", "<think> </think> <tool_call> </tool_call>", true},
		{"reasoning begun", "<think>", "<think> </think> <tool_call> </tool_call>", true},
		{"reasoning off", "<think></think>", "<think> </think> <tool_call> </tool_call>", false},
		{"qwen3-coder", "{# <parameter= #}", "<tool_call> </tool_call>", false},
		{"glm", "", "<tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value>", false},
		{"llama3", "", "<|python_tag|>", false},
		{"mistral's list", "", "[TOOL_CALLS]", false},
		{"mistral", "", "[TOOL_CALLS] [ARGS]", false},
		{"deepseek 3", "{# <｜tool▁sep｜> ```json #}", deepSeek, false},
		{"deepseek 3.1", "", deepSeek, false},
		{"granite", "", "<|tool_call|>", false},
		{"phi4", "", "<|/tool|> <|tool_call|> <|/tool_call|>", false},
		{"harmony", "<|start|>assistant", "<|start|> <|end|> <|channel|> <|message|> <|constrain|>", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			special := strings.Fields(c.special)
			m, reasoned := babbler(t, c.template, special...), false
			bias := map[int]float64{260: 3.5}
			for i := range special {
				bias[261+i] = 3 // or reasoning would seldom end
			}
			results := func(r models.Request) (results []models.Result) {
				r.Prompt, r.Temperature, r.Bias = "Hi", 2, bias
				for _, stream := range ranktest.Must(m.Samples(t.Context(), r, 5)) {
					result := ranktest.Must(stream.Result())
					require.NotEqual(t, models.FinishLength, result.Finish)
					results, reasoned = append(results, result), reasoned || result.Reasoning != ""
				}
				return results
			}
			for _, result := range results(models.Request{Tools: schemaTools, ToolChoice: models.ToolChoice{Mode: models.ToolsRequired}}) {
				requireCallsFit(t, result)
			}
			for _, result := range results(models.Request{Tools: schemaTools, ToolChoice: models.ToolChoice{Name: "add_place"}}) {
				requireCallsFit(t, result)
				require.Len(t, result.ToolCalls, 1)
				require.Equal(t, "add_place", result.ToolCalls[0].Name)
			}
			for _, result := range results(models.Request{Schema: []byte(placeSchema)}) {
				requireFits(t, []byte(placeSchema), result.Text)
			}
			for _, result := range results(models.Request{Schema: []byte(`{"const":7}`), Tools: schemaTools[1:]}) {
				if result.ToolCalls == nil {
					requireFits(t, []byte(`{"const":7}`), result.Text)
				} else {
					requireCallsFit(t, result)
				}
			}
			assert.Equal(t, c.reasons, reasoned)

			var calls, texts int
			for seed := range uint64(4) {
				for _, result := range results(models.Request{Tools: schemaTools, ToolChoice: models.ToolChoice{Strict: true}, Seed: seed}) {
					if result.ToolCalls == nil {
						texts++
					} else {
						requireCallsFit(t, models.Result{ToolCalls: result.ToolCalls}) // words may come before them
						calls++
					}
				}
			}
			assert.Positive(t, texts)
			assert.True(t, calls > 0 || c.special == "" || c.name == "llama3", "a call that opens with one token is likely")
		})
	}
}

func TestConstraintsThatAreRefused(t *testing.T) {
	m, required := babbler(t, ""), models.ToolChoice{Mode: models.ToolsRequired}
	unique := []tokenizer.Tool{{Name: "f", Parameters: []byte(`{"properties":{"a":{"uniqueItems":true}}}`)}}
	for _, c := range []struct {
		r           models.Request
		field, text string
	}{
		{models.Request{Schema: []byte(`{"contains":{}}`)}, "Schema", `#/contains: the keyword "contains"`},
		{models.Request{Schema: []byte(`{}`), IgnoreEOS: true}, "IgnoreEOS", "with a schema"},
		{models.Request{Tools: unique, ToolChoice: required}, "Tools", `the tool "f" are refused: #/properties/a/uniqueItems`},
	} {
		c.r.Prompt = "Hi"
		_, err := m.Generate(t.Context(), c.r)
		var refused *models.RequestError
		require.ErrorAs(t, err, &refused)
		assert.Equal(t, c.field, refused.Field)
		assert.ErrorContains(t, err, c.text)
	}
}

func TestSmolLM2FillsInASchema(t *testing.T) {
	need.Hub(t)
	m := load(t, "HuggingFaceTB/SmolLM2-135M-Instruct", models.Options{})
	r := models.Request{Prompt: "Ada is 36 years old. Give her name and age as JSON.", Schema: []byte(personSchema), MaxTokens: 100}
	result := generate(t, m, r)
	requireFits(t, r.Schema, result.Text)
	assert.Regexp(t, `"Ada",\s*"age": ?36\b`, result.Text)
}
