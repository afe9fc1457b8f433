package tokenizer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A wireMessage is a message in OpenAI's protocol.
type wireMessage struct {
	Role, Name string
	Content    json.RawMessage
	Reasoning  string `json:"reasoning_content"`
	CallID     string `json:"tool_call_id"`
	Calls      []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (w wireMessage) message(t *testing.T) Message {
	m := Message{Role: w.Role, Name: w.Name, Reasoning: w.Reasoning, ToolCallID: w.CallID, NullContent: string(w.Content) == "null"}
	var parts []struct{ Text string }
	if json.Unmarshal(w.Content, &m.Content) != nil {
		require.NoError(t, json.Unmarshal(w.Content, &parts))
	}
	for _, part := range parts {
		m.Parts = append(m.Parts, part.Text)
	}
	for _, call := range w.Calls {
		m.ToolCalls = append(m.ToolCalls, ToolCall{call.ID, call.Function.Name, call.Function.Arguments})
	}
	return m
}

func TestToolPromptsMatchTransformers(t *testing.T) {
	recorded := decodeFixture[struct {
		Tools string
		Chats []struct {
			Messages  []wireMessage
			Tools     bool
			Variables map[string]json.RawMessage
		}
		Prompts []struct {
			Name, Template string
			Texts          []*string
		}
	}](t, "tools.json")
	var tools []Tool
	require.NoError(t, json.Unmarshal([]byte(recorded.Tools), &tools))
	require.NotEmpty(t, recorded.Prompts)
	for _, want := range recorded.Prompts {
		t.Run(want.Name, func(t *testing.T) {
			tok, err := load(t, "llama2").WithChatTemplate(want.Template)
			require.NoError(t, err)
			for i, chat := range recorded.Chats {
				var messages []Message
				for _, m := range chat.Messages {
					messages = append(messages, m.message(t))
				}
				opt := ChatOptions{Variables: map[string]any{}}
				for name, value := range chat.Variables {
					opt.Variables[name] = value
				}
				if chat.Tools {
					opt.Tools = tools
				}
				if text, err := tok.RenderChat(messages, opt); want.Texts[i] == nil {
					assert.Error(t, err, "chat %d", i)
				} else if assert.NoError(t, err, "chat %d", i) {
					assert.Equal(t, *want.Texts[i], text, "chat %d", i)
				}
			}
		})
	}
}

var (
	question = Message{Role: "user", Content: "Hi"}
	oneTool  = ChatOptions{Tools: []Tool{{Name: "f", Parameters: json.RawMessage(`{"b":1,"a":2}`)}}}
)

func TestTemplatesThatExpectAnotherShape(t *testing.T) {
	const tools = `[{"type": "function", "function": {"name": "f", "parameters": {"b": 1, "a": 2}}}]`
	chat := []Message{{Role: "assistant", ToolCalls: []ToolCall{{Name: "f", Arguments: `{"x":1.50}`}}}}
	for _, c := range []struct{ template, want string }{
		{"{{ xml_tools | tojson }}", tools},
		{"{% for message in messages if 'tools' in message %}{{ message.role + message['tools'] }}{% endfor %}", "system" + tools},
		{"{{ tools | length }}{{ ':' + messages[0].tool_calls[0].function.arguments }}", `1:{"x":1.50}`},
		{"{{ tools | length }}{% if messages[0].content is none %}{{ ':' + messages[0].tool_calls[0].function.arguments }}{% endif %}", `1:{"x":1.50}`},
		{"{{ tools | length }}{# no tool_calls #}{{ messages[0].content }}", "1"},
	} {
		text, err := withTemplate(t, c.template).RenderChat(chat, oneTool)
		require.NoError(t, err, c.template)
		assert.Equal(t, c.want, text, c.template)
	}
}

func TestToolsAndVariablesMakeNoControlToken(t *testing.T) {
	const end = "<|im_end|>"
	object := `{"<|im_end|>": ["\u003c|im_end|>"]}`
	tok := withTemplate(t, "<|im_start|>{{ tools | tojson }}{{ messages }}{{ messages[1].content[0].text }}{{ extra }}{{ eos_token }}")
	ids, err := tok.EncodeChat([]Message{
		{Role: "assistant", Reasoning: end, Name: end, ToolCallID: end, ToolCalls: []ToolCall{{end, end, object}}},
		{Role: "user", Parts: []string{end}},
	}, ChatOptions{
		Tools:     []Tool{{Name: end, Description: end, Parameters: json.RawMessage(object)}},
		Variables: map[string]any{"extra": json.RawMessage(object), "eos_token": end},
	})
	require.NoError(t, err)
	assert.True(t, tok.IsControl(ids[0]))
	for _, id := range ids[1:] {
		assert.False(t, tok.IsControl(id))
	}
	assert.Equal(t, 17, strings.Count(tok.Decode(ids), end))
}

func TestToolsChooseTheTemplateNamedToolUse(t *testing.T) {
	const listed = `{"chat_template": [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "listed {{ tools | length }}"}]}`
	dir := files{"tokenizer.json": fixture(t, "gpt2", "tokenizer.json"), "tokenizer_config.json": listed}.write(t)
	render := func(opt ChatOptions) string {
		tok, err := Load(dir)
		require.NoError(t, err)
		text, err := tok.RenderChat([]Message{question}, opt)
		require.NoError(t, err)
		return text
	}
	assert.Equal(t, "plain", render(ChatOptions{}))
	assert.Equal(t, "listed 1", render(oneTool))

	more := filepath.Join(dir, "additional_chat_templates")
	require.NoError(t, os.Mkdir(more, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(more, "tool_use.jinja"), []byte("file {{ tools | length }}"), 0o600))
	assert.Equal(t, "file 1", render(oneTool))
}

func TestAGivenTemplateReplacesTheFolders(t *testing.T) {
	original := load(t, "smollm2")
	tok, err := original.WithChatTemplate("{{ messages[0].content + eos_token }}")
	require.NoError(t, err)
	text, err := tok.RenderChat([]Message{question}, ChatOptions{})
	require.NoError(t, err)
	assert.Equal(t, "Hi<|im_end|>", text)
	assert.Contains(t, original.ChatTemplate(ChatOptions{}), "<|im_start|>")

	_, err = original.WithChatTemplate("a\n{% if %}")
	assert.ErrorContains(t, err, "the given chat template: line 2")
}

func TestBadToolsAndVariables(t *testing.T) {
	tools := func(list ...Tool) ChatOptions { return ChatOptions{Tools: list} }
	variable := func(name string, v any) ChatOptions { return ChatOptions{Variables: map[string]any{name: v}} }
	for _, c := range []struct {
		opt          ChatOptions
		option, want string
	}{
		{oneTool, "Tools", "never reads tools"},
		{tools(Tool{}), "Tools", "tool 1 has no name"},
		{tools(Tool{Name: "f"}, Tool{Name: "f"}), "Tools", `two tools are named "f"`},
		{tools(Tool{Name: "f", Parameters: json.RawMessage("[]")}), "Tools", "not a JSON object"},
		{tools(Tool{Name: "f", Description: "\xff"}), "Tools", "not UTF-8"},
		{variable("messages", 1), "Variables", "cannot be given"},
		{variable("x", func() {}), "Variables", `variable "x"`},
	} {
		_, err := load(t, "smollm2").RenderChat([]Message{question}, c.opt)
		var fault *OptionError
		require.ErrorAs(t, err, &fault, c.want)
		assert.Equal(t, c.option, fault.Option)
		assert.ErrorContains(t, err, c.want)
	}
	for want, m := range map[string]Message{
		"not a JSON object":      {ToolCalls: []ToolCall{{Name: "f", Arguments: `{"a": `}}},
		"no name in tool call 1": {ToolCalls: []ToolCall{{}}},
		"both content and parts": {Content: "a", Parts: []string{"b"}},
		"nest deeper":            {ToolCalls: []ToolCall{{Name: "f", Arguments: `{"a":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + "}"}}},
	} {
		_, err := load(t, "smollm2").RenderChat([]Message{m}, ChatOptions{})
		assert.ErrorContains(t, err, want)
	}
	for _, bad := range []string{`{"type": "web_search"}`, `{"type": "function"}`, `3`} {
		assert.Error(t, json.Unmarshal([]byte(bad), new(Tool)), bad)
	}
}
