package serve

import (
	"encoding/json"
	"slices"

	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

func readMessage(o *object) (m tokenizer.Message) {
	o.need("role")
	// A template writes a role into the prompt, or drops a message whose role it does not know.
	if set(o, "role", &m.Role); m.Role == "developer" {
		m.Role = "system"
	} else if !slices.Contains([]string{"system", "user", "assistant", "tool"}, m.Role) {
		o.fail("role", "must be system, developer, user, assistant or tool, but is %.40q", m.Role)
	}
	if o.fields["content"] == nil && m.Role != "assistant" {
		o.fail("content", "is required")
	}
	if m.NullContent = !o.has("content"); o.starts("content", '[') {
		o.objects("content", maxMessages, func(o *object) { m.Parts = append(m.Parts, readPart(o)) })
	} else {
		set(o, "content", &m.Content)
	}
	set(o, "name", &m.Name)
	set(o, "tool_call_id", &m.ToolCallID)
	set(o, "reasoning", &m.Reasoning)
	set(o, "reasoning_content", &m.Reasoning)
	o.objects("tool_calls", maxMessages, func(o *object) { m.ToolCalls = append(m.ToolCalls, readCall(o)) })
	o.skip("parsed") // the official clients add this, and parsed_arguments, to a reply that is then sent back
	return m
}

func readPart(o *object) (text string) {
	o.only("type", `"text"`)
	o.need("text")
	set(o, "text", &text)
	o.skip("cache_control", "prompt_cache_breakpoint") // every prefix is cached
	return text
}

func readCall(o *object) (call tokenizer.ToolCall) {
	o.only("type", `"function"`)
	o.need("function")
	o.skip("index")
	set(o, "id", &call.ID)
	o.object("function", func(o *object) {
		o.need("name")
		o.skip("parsed_arguments")
		if set(o, "name", &call.Name); o.starts("arguments", '{') {
			call.Arguments = string(o.take("arguments"))
		} else {
			set(o, "arguments", &call.Arguments)
		}
	})
	return call
}

var toolModes = map[string]models.ToolMode{"auto": models.ToolsAuto, "none": models.ToolsNone, "required": models.ToolsRequired}

func readTools(o *object, r *models.Request) {
	if o.has("tools") {
		r.Tools = nil
	}
	o.items("tools", models.MaxTools, func(key string, raw json.RawMessage) {
		var tool tokenizer.Tool
		if err := tool.UnmarshalJSON(raw); err != nil {
			o.fail(key, "is not a tool: %v", err)
		}
		r.Tools = append(r.Tools, tool)
		var asked struct{ Function struct{ Strict bool } }
		if json.Unmarshal(raw, &asked) == nil && asked.Function.Strict {
			r.ToolChoice.Strict = true
		}
	})
	if o.starts("tool_choice", '"') {
		name, _ := get[string](o, "tool_choice")
		mode, known := toolModes[name]
		if r.ToolChoice.Mode = mode; !known {
			o.fail("tool_choice", "must be auto, none, required or a function, but is %.40q", name)
		}
	}
	o.object("tool_choice", func(o *object) {
		o.only("type", `"function"`)
		o.need("function")
		o.object("function", func(o *object) {
			if set(o, "name", &r.ToolChoice.Name); r.ToolChoice.Name == "" {
				o.fail("name", "is required")
			}
		})
	})
	if parallel, ok := get[bool](o, "parallel_tool_calls"); ok {
		r.ToolChoice.Single = !parallel
	}
}
