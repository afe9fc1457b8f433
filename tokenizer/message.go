package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Message is one turn of a chat.
type Message struct {
	// Role is usually "system", "user", "assistant" or "tool".
	Role    string
	Content string
	// Parts, in place of Content, is content given as a list of texts. A template
	// that reads no such lists gets them joined by spaces.
	Parts []string
	// NullContent is for the null that OpenAI's protocol has beside tool calls. The template
	// then sees no content at all, unless it fails without any.
	NullContent bool

	// Reasoning is what the assistant thought before it answered. The template decides
	// whether the model sees it again.
	Reasoning string
	// ToolCalls are the calls that the assistant made.
	ToolCalls []ToolCall
	// ToolCallID is the call whose result this is, in a message of the role "tool".
	ToolCallID string
	// Name is the tool that gave this result, or in other roles the speaker.
	Name string
}

// Tool is a function that the model may call.
type Tool struct {
	Name        string
	Description string
	// Parameters is the JSON schema of the arguments, which are an object.
	Parameters json.RawMessage
	// Definition, if set, is the JSON that the template sees in place of the fields
	// above. A template writes keys in the order given, and those unknown here too.
	Definition json.RawMessage
}

// UnmarshalJSON reads OpenAI's form, {"type": "function", "function": {"name": …}},
// and keeps all of it as the Definition.
func (t *Tool) UnmarshalJSON(data []byte) error {
	var tool struct {
		Type     string
		Function struct {
			Name, Description string
			Parameters        json.RawMessage
		}
	}
	switch err := json.Unmarshal(data, &tool); {
	case err != nil:
		return err
	case tool.Type != "function":
		return fmt.Errorf(`a tool's type must be "function", but is %.40q`, tool.Type)
	case tool.Function.Name == "":
		return errors.New("a tool's function needs a name")
	case string(tool.Function.Parameters) == "null":
		tool.Function.Parameters = nil
	}
	*t = Tool{tool.Function.Name, tool.Function.Description, tool.Function.Parameters, slices.Clone(data)}
	return nil
}

// MarshalJSON writes OpenAI's form, which is what the template sees.
func (t Tool) MarshalJSON() ([]byte, error) {
	if len(t.Definition) > 0 {
		return t.Definition, nil
	}
	type function struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
	}
	return json.Marshal(struct {
		Type     string   `json:"type"`
		Function function `json:"function"`
	}{"function", function{t.Name, t.Description, t.Parameters}})
}

// ToolCall is the model's request to run a [Tool].
type ToolCall struct {
	// ID ties the call to the message with its result.
	ID   string
	Name string
	// Arguments is a JSON object. In a message, "" stands for {}.
	Arguments string
}

// CallDelta is more of a [ToolCall] in a reply that is streamed. A call's first delta has
// its ID and Name, and the Arguments of all its deltas join to a JSON object.
type CallDelta struct {
	// Index counts the reply's calls from 0.
	Index     int
	ID, Name  string
	Arguments string
}
