// Package reply reads what a model writes. It splits a reply into content, reasoning
// and tool calls as it arrives, and finds stop strings.
//
// A [Format] describes one family's tags as data. A [Parser] holds back only what may
// yet prove to be a tag or a call, so its results do not depend on where the text is cut.
package reply

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Format is how a model marks its reasoning and its tool calls.
type Format struct {
	// Think encloses reasoning. It is empty if the model has none.
	Think Pair
	// Answer is what the model writes before plain content, if anything.
	Answer string
	Call   Syntax

	channels bool // the reply is harmony's messages, each with a header
	response Pair // may enclose the content
	reading
}

// Pair is an opening tag and its closing tag.
type Pair struct{ Open, Close string }

// Syntax is the way that a model was trained to write calls, for a grammar to force it.
// They are Begin, the calls with Separator between them, and End. A call is Open, the
// name, Middle, the arguments and Close.
type Syntax struct {
	Begin, Separator, End string
	Open, Middle, Close   string
	// Single says that a reply has one call at most.
	Single bool

	// Without KeyOpen the arguments are a JSON object. With it each is KeyOpen, the key,
	// KeyClose, the value and ValueClose, where a string is bare and any other value is JSON.
	KeyOpen, KeyClose, ValueClose string
}

// reading is the looser syntax by which calls are read, since models stray from their own.
type reading struct {
	// A call's text starts after one of opens, and ends at one of opens or closes,
	// or with the reply.
	opens, closes []string
	// dropped are tags that stand around the calls, and inner are those inside one.
	dropped, inner []string
	// bare says that a reply may also be a JSON call with no tag before it.
	bare bool

	// Without head, a call's text is JSON objects that each have a name and arguments.
	// With it, head matches up to the arguments and captures the name, and tail may follow them.
	head *regexp.Regexp
	tail string
	// If set, value encloses each argument's value, and key matches what comes before that.
	key      *regexp.Regexp
	value    Pair
	ownLines bool // a line break at each end of a value is not part of it
}

const name = `\s*([^\s<>\[\]{}"]+)\s*`

// jsonCalls is the syntax of calls that are JSON objects, with the arguments under key.
func jsonCalls(begin, separator, end, key string) Syntax {
	return Syntax{Begin: begin, Separator: separator, End: end, Open: `{"name": "`, Middle: `", "` + key + `": `, Close: "}", Single: separator == ""}
}

var (
	toolCallTags = reading{opens: []string{"<tool_call>"}, closes: []string{"</tool_call>"}}

	hermes = Format{Call: jsonCalls("<tool_call>\n", "\n</tool_call>\n<tool_call>\n", "\n</tool_call>", "arguments"), reading: toolCallTags}

	qwenCoder = Format{
		Call: Syntax{
			Separator: "\n", Open: "<tool_call>\n<function=", Middle: ">\n", Close: "</function>\n</tool_call>",
			KeyOpen: "<parameter=", KeyClose: ">\n", ValueClose: "\n</parameter>\n",
		},
		reading: reading{
			opens: toolCallTags.opens, closes: toolCallTags.closes, head: regexp.MustCompile(`^\s*<function=` + name + `>`), tail: "</function>",
			key: regexp.MustCompile(`^\s*<parameter=([^>\n]*)>`), value: Pair{"<parameter=", "</parameter>"}, ownLines: true,
		},
	}

	glm = Format{
		Call: Syntax{
			Separator: "\n", Open: "<tool_call>", Middle: "\n", Close: "</tool_call>",
			KeyOpen: "<arg_key>", KeyClose: "</arg_key>\n<arg_value>", ValueClose: "</arg_value>\n",
		},
		reading: reading{
			opens: toolCallTags.opens, closes: toolCallTags.closes, inner: []string{"<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"},
			head: regexp.MustCompile(`^` + name), key: regexp.MustCompile(`^\s*<arg_key>(.*?)</arg_key>\s*<arg_value>`), value: Pair{"<arg_value>", "</arg_value>"},
		},
	}

	llama3 = Format{Call: jsonCalls("", "", "", "parameters"), reading: reading{opens: []string{"<|python_tag|>"}, bare: true}}

	mistralList = Format{Call: jsonCalls("[TOOL_CALLS][", ", ", "]", "arguments"), reading: mistralTags}
	mistral     = Format{Call: Syntax{Open: "[TOOL_CALLS]", Middle: "[ARGS]"}, reading: mistralTags}
	mistralTags = reading{
		opens: []string{"[TOOL_CALLS]"}, inner: []string{"[CALL_ID]", "[ARGS]"},
		head: regexp.MustCompile(`^` + name + `(?:\[CALL_ID\]\s*\w*\s*)?(?:\[ARGS\])?`),
	}

	deepSeek3  = deepSeek("function<｜tool▁sep｜>", "\n```json\n", "\n```", "\n")
	deepSeek31 = deepSeek("", "<｜tool▁sep｜>", "", "")

	granite3 = Format{Call: jsonCalls("<|tool_call|>[", ", ", "]", "arguments"), reading: reading{opens: []string{"<|tool_call|>"}}}

	phi4 = Format{
		Call:    jsonCalls("<|tool_call|>[", ", ", "]<|/tool_call|>", "arguments"),
		reading: reading{opens: []string{"<|tool_call|>"}, closes: []string{"<|/tool_call|>"}},
	}

	harmony = Format{
		Think:    Pair{"<|channel|>analysis<|message|>", "<|end|><|start|>assistant"},
		Answer:   "<|channel|>final<|message|>",
		Call:     Syntax{Open: "<|channel|>commentary to=functions.", Middle: " <|constrain|>json<|message|>", Single: true},
		channels: true,
		reading:  reading{closes: []string{"<|end|>", "<|call|>", "<|return|>", "<|start|>", "<|channel|>"}, inner: []string{"<|constrain|>", "<|message|>"}},
	}
)

func deepSeek(open, middle, end, separator string) Format {
	calls, call := Pair{"<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"}, Pair{"<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>"}
	return Format{
		Call: Syntax{Begin: calls.Open, Separator: separator, End: calls.Close, Open: call.Open + open, Middle: middle, Close: end + call.Close},
		reading: reading{
			opens: []string{call.Open}, closes: []string{call.Close}, dropped: []string{calls.Open, calls.Close}, inner: []string{"<｜tool▁sep｜>"},
			head: regexp.MustCompile(`^\s*(?:function<｜tool▁sep｜>` + name + "```(?:json)?|" + name + `<｜tool▁sep｜>)`), tail: "```",
		},
	}
}

// signs tell a format by text that only its templates have. The first match counts.
var signs = []struct {
	text   string
	format *Format
}{
	{"<|channel|>", &harmony},
	{"<arg_key>", &glm},
	{"<parameter=", &qwenCoder},
	{"[ARGS]", &mistral},
	{"[TOOL_CALLS]", &mistralList},
	{"<|/tool|>", &phi4},
	{"<|tool_call|>", &granite3},
	{"<tool_call>", &hermes},
	{"<|python_tag|>", &llama3},
	{`"parameters": dictionary`, &llama3},
}

// Detect tells a model's format from its chat template, and failing that from the
// tokens of its vocabulary. Calls are otherwise taken to be in the commonest format, Hermes's.
func Detect(template string, isToken func(string) bool) *Format {
	inTemplate := func(text string) bool { return strings.Contains(template, text) }
	f := *cmp.Or(bySigns(inTemplate), bySigns(isToken), &hermes)
	for _, known := range []func(string) bool{inTemplate, isToken} {
		for _, think := range []Pair{{"<think>", "</think>"}, {"[THINK]", "[/THINK]"}} {
			if f.Think.Open == "" && known(think.Close) {
				f.Think = think
			}
		}
	}
	if inTemplate("<response></response>") {
		f.response = Pair{"<response>", "</response>"}
	}
	return &f
}

func bySigns(has func(string) bool) *Format {
	if has("<｜tool▁sep｜>") {
		if has("```json") {
			return &deepSeek3
		}
		return &deepSeek31
	}
	for _, sign := range signs {
		if has(sign.text) {
			return sign.format
		}
	}
	return nil
}

// IsTag reports whether a parser has any use for a special token of this spelling.
func (f *Format) IsTag(text string) bool {
	return slices.Contains(f.callTags(), text) || slices.Contains([]string{f.Think.Open, f.Think.Close, f.response.Open, f.response.Close}, text) && text != ""
}

// CallSigns is texts of which anything that is read as a call has one.
func (f *Format) CallSigns() []string {
	if f.bare {
		return append(f.callTags(), `"name"`)
	}
	return f.callTags()
}

func (r *reading) callTags() []string { return slices.Concat(r.opens, r.closes, r.dropped, r.inner) }

// Thinking reports whether a prompt that ends so leaves its reasoning open.
func (f *Format) Thinking(end string) bool {
	return f.Think.Open != "" && strings.HasSuffix(strings.TrimSpace(end), f.Think.Open)
}
