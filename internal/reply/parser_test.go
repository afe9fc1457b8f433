package reply

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft/weft/tokenizer"
)

var tools = []tokenizer.Tool{
	{Name: "weave", Parameters: json.RawMessage(`{"type": "object", "properties": {"any": true, "rows": {"type": "integer"}, "dye": {"type": "string"},
		"tight": {"type": "boolean"}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "size": {"enum": ["1", "2"]}}}`)},
	{Name: "rest"},
}

func calls(namesAndArguments ...string) (list []tokenizer.ToolCall) {
	for pair := range slices.Chunk(namesAndArguments, 2) {
		list = append(list, tokenizer.ToolCall{Name: pair[0], Arguments: pair[1]})
	}
	return list
}

// thinks gives a format the usual tags for reasoning.
func thinks(f Format) *Format {
	if f.Think.Open == "" {
		f.Think = Pair{"<think>", "</think>"}
	}
	return &f
}

// parse feeds the pieces to a parser, and joins what it gives.
func parse(p *Parser, cut bool, pieces ...string) (whole Delta) {
	join := func(d Delta) {
		whole = Delta{whole.Content + d.Content, whole.Reasoning + d.Reasoning, append(whole.Calls, d.Calls...)}
	}
	for _, piece := range pieces {
		join(p.Add(piece))
	}
	join(p.Flush(cut))
	return whole
}

const (
	rows      = `{"rows": 3}`
	weaveRows = `{"name": "weave", "arguments": {"rows": 3}}`
	restNow   = `{"name": "rest", "arguments": {}}`
)

var (
	weaves = calls("weave", rows)
	both   = calls("weave", rows, "rest", "{}")
)

var replies = []struct {
	format Format
	text   string
	want   Delta
}{
	{hermes, " a < b\n\n<tools> ", Delta{Content: " a < b\n\n<tools> "}},
	{hermes, "ends in <tool", Delta{Content: "ends in <tool"}},
	{hermes, "\n<think>\nOver,\n\nunder.\n</think>\n\nDone.\n", Delta{Content: "Done.\n", Reasoning: "Over,\n\nunder."}},
	{hermes, "<think>never closed <tool_call>", Delta{Reasoning: "never closed <tool_call>"}},
	{hermes, "Write <think> to begin.", Delta{Content: "Write <think> to begin."}},
	{hermes, "<think>\n\n</think>\n\nI will.\n<tool_call>\n" + weaveRows + "\n</tool_call>\n<tool_call>\n" + restNow + "\n</tool_call>\n", Delta{Content: "I will.", Calls: both}},
	{hermes, "A <tool_call>" + weaveRows + "</tool_call>B", Delta{Content: "A B", Calls: weaves}},
	{hermes, "<tool_call>" + weaveRows + "<tool_call>" + `{"name": "rest"}`, Delta{Calls: both}},
	{hermes, `<tool_call>{"arguments": "{\"rows\": 3}", "name": "weave"}</tool_call>`, Delta{Calls: weaves}},
	{hermes, `<tool_call>{"name": "weave", "arguments": {"dye": "\"</tool_call>é"}}</tool_call>`, Delta{Calls: calls("weave", `{"dye": "\"</tool_call>é"}`)}},
	{hermes, "<tool_call>\n{\"name\": \"weave\", rows}\n</tool_call>\n<tool_call>" + restNow + "</tool_call>", Delta{Content: `{"name": "weave", rows}`, Calls: both[1:]}},
	{hermes, `<tool_call>{"name": "weave", "arguments": [3]}</tool_call> Sorry.`, Delta{Content: `{"name": "weave", "arguments": [3]} Sorry.`}},
	{hermes, "<tool_call>" + weaveRows + " maybe</tool_call>", Delta{Content: weaveRows + " maybe"}},

	{qwenCoder, "So:\n<tool_call>\n<function=weave>\n<parameter=rows>\n3\n</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=rest>\n</function>\n</tool_call>", Delta{Content: "So:", Calls: both}},
	{
		qwenCoder, "<tool_call>\n<function=weave>\n<parameter=dye>\n 3 </tool_call>\n\n</parameter>\n<parameter=tight>\nTrue\n</parameter>\n<parameter=note>\nNone\n</parameter>\n" +
			"<parameter=size>\n2\n</parameter>\n<parameter=any>\n[1, 2]\n</parameter>\n<parameter=rows>\nmany\n</parameter>\n</function>\n</tool_call>",
		Delta{Calls: calls("weave", `{"dye": " 3 </tool_call>\n", "tight": true, "note": null, "size": "2", "any": [1, 2], "rows": "many"}`)},
	},
	{qwenCoder, "<tool_call>weave it</tool_call>", Delta{Content: "weave it"}},

	{glm, "\n<think>Hm.</think>\n<tool_call>weave\n<arg_key>rows</arg_key>\n<arg_value>3</arg_value>\n</tool_call>\n<tool_call>rest\n</tool_call>", Delta{Reasoning: "Hm.", Calls: both}},
	{glm, "<tool_call>weave<arg_key>dye</arg_key><arg_value>\n7</arg_value></tool_call>", Delta{Calls: calls("weave", `{"dye": "\n7"}`)}},
	{glm, "<tool_call>weave<arg_key>dye</tool_call>", Delta{Content: "weave dye"}},

	{llama3, `{"name": "weave", "parameters": {"rows": 3}}`, Delta{Calls: weaves}},
	{llama3, "\n{\n  \"type\": \"function\", \"name\": \"weave\", \"parameters\": {\"rows\": 3}}", Delta{Calls: weaves}},
	{llama3, `<|python_tag|>{"name": "weave", "parameters": {"rows": 3}}; {"name": "rest", "parameters": {}}`, Delta{Calls: both}},
	{llama3, `{"name": "Ada"}` + "\n", Delta{Content: `{"name": "Ada"}` + "\n"}},
	{llama3, `{"nap": 1}`, Delta{Content: `{"nap": 1}`}},
	{llama3, "<|python_tag|>print(1)", Delta{Content: "print(1)"}},

	{mistralList, "[TOOL_CALLS] [" + weaveRows + `, {"name": "rest", "arguments": {}, "id": "abcdefghi"}]` + "\n\nThere.", Delta{Content: "There.", Calls: both}},
	{mistral, "Yes.[TOOL_CALLS]weave[ARGS]" + rows + "[TOOL_CALLS]rest[CALL_ID]abcdefghi[ARGS]{}", Delta{Content: "Yes.", Calls: both}},
	{mistral, "[TOOL_CALLS]weave" + rows, Delta{Calls: weaves}},
	{mistral, "[TOOL_CALLS]weave[ARGS]{rows", Delta{Content: "weave {rows"}},

	{
		deepSeek3, "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weave\n```json\n" + rows + "\n```<｜tool▁call▁end｜>\n" +
			"<｜tool▁call▁begin｜>function<｜tool▁sep｜>rest\n```json\n{}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>", Delta{Calls: both},
	},
	{deepSeek31, "Yes.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weave<｜tool▁sep｜>" + rows + "<｜tool▁call▁end｜><｜tool▁calls▁end｜>", Delta{Content: "Yes.", Calls: weaves}},

	{granite3, "<|tool_call|>[" + weaveRows + ", " + restNow + "]", Delta{Calls: both}},
	{*Detect("<think></think> <response></response>", func(string) bool { return false }), "<think>Hm.</think><response>Yes.</response>", Delta{Content: "Yes.", Reasoning: "Hm."}},
	{phi4, "<|tool_call|>[" + weaveRows + "]<|/tool_call|>", Delta{Calls: weaves}},

	{harmony, "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>", Delta{Content: "Yes.", Reasoning: "Hm."}},
	{
		harmony, "<|channel|>commentary<|message|>First.<|end|><|start|>assistant<|channel|>commentary to=functions.weave <|constrain|>json<|message|>" + rows,
		Delta{Content: "First.", Calls: weaves},
	},
	{harmony, " to=functions.weave<|channel|>commentary json<|message|>" + rows + "<|call|>", Delta{Calls: weaves}},
	{harmony, "<|channel|>final<|message|>A<|end|><|start|>assistant<|channel|>final<|message|>B", Delta{Content: "A\nB"}},
	{harmony, "<|channel|>commentary to=functions.weave<|message|>three", Delta{Content: "weave three"}},
	{harmony, "<|channel|>final Yes.", Delta{Content: " Yes."}},
	{harmony, "to be", Delta{Content: "to be"}},
}

func TestRepliesInEachFormat(t *testing.T) {
	for _, c := range replies {
		fresh := func() *Parser { return NewParser(thinks(c.format), false, tools) }
		require.Equal(t, c.want, parse(fresh(), false, c.text), c.text)
		require.Equal(t, c.want, parse(fresh(), false, strings.Split(c.text, "")...), c.text)
		for at := range c.text {
			require.Equal(t, c.want, parse(fresh(), false, c.text[:at], c.text[at:]), "%q at %d", c.text, at)
		}
	}
}

func TestACutReplyHasOnlyItsWholeCalls(t *testing.T) {
	for _, c := range replies {
		if len(c.want.Calls) == 0 {
			continue
		}
		f := thinks(c.format)
		for at := range c.text {
			got := parse(NewParser(f, false, tools), true, c.text[:at])
			require.LessOrEqual(t, len(got.Calls), len(c.want.Calls))
			require.True(t, slices.Equal(c.want.Calls[:len(got.Calls)], got.Calls), c.text[:at])
			for _, tag := range append(f.callTags(), f.Think.tags()...) {
				// Qwen3-Coder's inner tags hold names, and so stay.
				require.NotContains(t, got.Content, string([]rune(tag)[:3]), c.text[:at])
			}
		}
	}
	got := parse(NewParser(&hermes, false, tools), true, "<tool_call>\n"+weaveRows+"\n</tool_")
	assert.Equal(t, Delta{Content: weaveRows}, got)
}

func TestReasoningThatThePromptOpened(t *testing.T) {
	f := thinks(hermes)
	assert.True(t, f.Thinking("assistant\n<think>\n"))
	assert.False(t, f.Thinking("<think>\n\n</think>\n\n"))
	assert.False(t, hermes.Thinking(""))
	for _, text := range []string{"Hm.\n</think>\n\nYes.", "<think>\nHm.</think>Yes."} {
		assert.Equal(t, Delta{Content: "Yes.", Reasoning: "Hm."}, parse(NewParser(f, true, nil), false, text))
	}
}

func TestWithoutToolsNothingIsACallOrHeldBack(t *testing.T) {
	for _, f := range []*Format{&hermes, &llama3} {
		p := NewParser(f, false, nil)
		for _, text := range []string{" ", `{"name": "rest"}`, "\n", "<tool", "_call>", restNow} {
			assert.Equal(t, Delta{Content: text}, p.Add(text))
		}
		assert.Zero(t, p.AddSpecial("<|python_tag|>"))
	}
}

func TestTextAndCallsComeBeforeTheEnd(t *testing.T) {
	p := NewParser(thinks(hermes), false, tools)
	assert.Equal(t, Delta{Reasoning: "Hm"}, p.Add("<think>Hm"))
	assert.Equal(t, Delta{Content: "Yes"}, p.Add("</think>Yes\n<tool"))
	assert.Zero(t, p.Add("_call>"+weaveRows))
	assert.Equal(t, Delta{Calls: weaves}, p.AddSpecial("</tool_call>"))
}

var formats = []Format{hermes, qwenCoder, glm, llama3, mistralList, mistral, deepSeek3, deepSeek31, granite3, phi4, harmony}

func TestEachFormatReadsItsOwnSyntax(t *testing.T) {
	for _, f := range formats {
		s, arguments, want := f.Call, rows, calls("weave", rows, "weave", rows)
		if s.KeyOpen != "" {
			arguments = s.KeyOpen + "rows" + s.KeyClose + "3" + s.ValueClose
		}
		if s.Single {
			want = weaves
		}
		think := thinks(f).Think
		text := think.Open + "Hm." + think.Close + s.Begin + strings.Join(slices.Repeat([]string{s.Open + "weave" + s.Middle + arguments + s.Close}, len(want)), s.Separator) + s.End
		assert.Equal(t, Delta{Reasoning: "Hm.", Calls: want}, parse(NewParser(thinks(f), false, tools), false, text), text)

		strict := func(text string) Delta {
			p := NewParser(thinks(f), false, tools)
			p.ExpectJSON()
			return parse(p, false, strings.Split(text, "")...)
		}
		assert.Equal(t, Delta{Reasoning: "Hm.", Calls: want}, strict(text), text)
		answer := quote(text)
		assert.Equal(t, Delta{Reasoning: "Hm.", Content: answer}, strict(think.Open+"Hm."+think.Close+f.Answer+answer))
	}
}

func TestASchemaTellsWhichBareValuesAreStrings(t *testing.T) {
	var root schema
	require.NoError(t, json.Unmarshal([]byte(`{"$ref": "#/$defs/all", "$defs": {
		"a/b": {"enum": ["1"]}, "loop": {"$ref": "#/$defs/loop"},
		"all": {"additionalProperties": {"type": ["string"]}, "properties": {
			"referred": {"allOf": [{"$ref": "#/$defs/a~1b"}]}, "implied": {"pattern": "1"}, "number": {"type": "integer", "format": "int32"},
			"loop": {"$ref": "#/$defs/loop"}, "lost": {"$ref": "#/no/where"}, "odd": {"type": {}, "enum": [[], {}]}}}}}`), &root))
	for key, want := range map[string]string{"referred": `"1"`, "implied": `"1"`, "other": `"1"`, "number": "1", "loop": "1", "lost": "1", "odd": "1"} {
		assert.Equal(t, want, root.toJSON(key, "1"), key)
		assert.NotEmpty(t, root.toJSON(key, "null"))
	}
}

func TestDetect(t *testing.T) {
	for _, c := range []struct {
		template, token string
		want            Format
		think           string
	}{
		{"", "", hermes, ""},
		{"<tool_call></think>", "<|python_tag|>", hermes, "<think>"},
		{"<tool_call><parameter=", "</think>", qwenCoder, "<think>"},
		{"<tool_call><arg_key>", "", glm, ""},
		{"", "<|python_tag|>", llama3, ""},
		{"[TOOL_CALLS]", "[ARGS]", mistralList, ""},
		{"[TOOL_CALLS][ARGS][/THINK]", "</think>", mistral, "[THINK]"},
		{"<｜tool▁sep｜>```json", "", deepSeek3, ""},
		{"<｜tool▁sep｜>", "", deepSeek31, ""},
		{"<|tool_call|>", "", granite3, ""},
		{"<|/tool|>", "<|tool_call|>", phi4, ""},
		{"<|channel|>", "</think>", harmony, harmony.Think.Open},
	} {
		got := Detect(c.template, func(text string) bool { return text == c.token })
		assert.Equal(t, c.want.Call, got.Call, c.template)
		assert.Equal(t, c.think, got.Think.Open, c.template)
	}
}

// checkSplits holds any text to what is true of every reply.
func checkSplits(t *testing.T, text string, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	f, thinking, cut := thinks(formats[seed%uint64(len(formats))]), random.IntN(8) == 0, random.IntN(2) == 0
	whole := parse(NewParser(f, thinking, tools), cut, text)
	var pieces []string
	for rest := []rune(text); len(rest) > 0; {
		n := min(len(rest), 1+random.IntN(6))
		pieces, rest = append(pieces, string(rest[:n])), rest[n:]
	}
	require.Equal(t, whole, parse(NewParser(f, thinking, tools), cut, pieces...), "%q", pieces)

	given := whole.Content + whole.Reasoning
	for _, call := range whole.Calls {
		require.NoError(t, json.Unmarshal([]byte(call.Arguments), new(map[string]json.RawMessage)))
		given += call.Name + call.Arguments
	}
	require.True(t, utf8.ValidString(given))
	// A header is no text, and a call's other keys are dropped.
	if !f.channels && len(whole.Calls) == 0 {
		require.Equal(t, strings.Count(text, "§"), strings.Count(given, "§"), text)
	}
}

func TestAnySplitGivesTheWholeResult(t *testing.T) {
	for seed := range uint64(5000) {
		f := thinks(formats[seed%uint64(len(formats))])
		s, random := f.Call, rand.New(rand.NewPCG(seed, 1))
		bits := slices.Concat(f.callTags(), f.Think.tags(), []string{
			s.Begin + s.Open + "weave" + s.Middle, s.Close + s.End, s.KeyOpen + "dye" + s.KeyClose, s.ValueClose, f.Answer, weaveRows, rows, " ", "\n", "§", `"`, "{", "<",
		})
		var text string
		for range random.IntN(12) {
			bit := []rune(bits[random.IntN(len(bits))])
			if random.IntN(8) == 0 {
				bit = bit[:random.IntN(len(bit)+1)]
			}
			text += string(bit)
		}
		checkSplits(t, text, seed)
	}
}

func FuzzParser(f *testing.F) {
	for _, c := range replies {
		f.Add(c.text, uint64(max(0, slices.IndexFunc(formats, func(f Format) bool { return f.Call == c.format.Call }))))
	}
	f.Fuzz(func(t *testing.T, text string, seed uint64) { checkSplits(t, strings.ToValidUTF8(text, ""), seed) })
}
