package docs_test

import (
	"context"
	"encoding/json"

	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

var _ = func(ctx context.Context, m *models.Model, weather func(arguments string) string) (string, error) {
	r := models.Request{
		Messages: []tokenizer.Message{{Role: "user", Content: "Is it raining in Leeds?"}},
		Tools: []tokenizer.Tool{{
			Name:        "weather",
			Description: "The weather in a city now",
			Parameters:  json.RawMessage(`{"type": "object", "properties": {"city": {"type": "string"}}}`),
		}},
	}
	for {
		stream, err := m.Generate(ctx, r)
		if err != nil {
			return "", err
		}
		reply, err := stream.Result()
		if err != nil || len(reply.ToolCalls) == 0 {
			return reply.Text, err
		}
		r.Messages = append(r.Messages, tokenizer.Message{Role: "assistant", Content: reply.Text, Reasoning: reply.Reasoning, ToolCalls: reply.ToolCalls})
		for _, call := range reply.ToolCalls {
			r.Messages = append(r.Messages, tokenizer.Message{Role: "tool", ToolCallID: call.ID, Content: weather(call.Arguments)})
		}
	}
}
