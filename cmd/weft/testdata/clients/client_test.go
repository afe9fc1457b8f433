// Package clients runs OpenAI's Go client against the servers at WEFT_URL and WEFT_TOOLS_URL, which TestOpenAIsClients starts.
package clients

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"
)

const tolerance = 1e-3

type answer struct {
	Messages             []openai.ChatCompletionMessageParamUnion
	Prompt, Text, Finish string
	MaxTokens            int64    `json:"max_tokens"`
	PromptTokens         int64    `json:"prompt_tokens"`
	Penalty              *float64 `json:"repetition_penalty"`
	Tokens               []struct {
		Token   string
		LogProb float64
		Top     []float64
	}
}

var (
	client openai.Client
	served struct {
		Model     string
		Chats     []answer
		Echo      answer
		Embedding []float64
	}
)

func TestMain(m *testing.M) {
	url := os.Getenv("WEFT_URL")
	if url == "" || os.Getenv("WEFT_TOOLS_URL") == "" {
		log.Fatal("WEFT_URL and WEFT_TOOLS_URL must be set")
	}
	client = openai.NewClient(option.WithBaseURL(url), option.WithAPIKey(os.Getenv("WEFT_API_KEY")), option.WithMaxRetries(0))
	data, err := os.ReadFile("../served.json")
	if err == nil {
		err = json.Unmarshal(data, &served)
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func asks(text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: served.Model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)}, MaxTokens: openai.Int(80)}
}

// bothWays is a reply as a whole, and as the client puts it together from a stream.
func bothWays(t *testing.T, request openai.ChatCompletionNewParams, options ...option.RequestOption) []openai.ChatCompletion {
	whole, err := client.Chat.Completions.New(t.Context(), request, options...)
	require.NoError(t, err)
	request.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := client.Chat.Completions.NewStreaming(t.Context(), request, options...)
	var streamed openai.ChatCompletionAccumulator
	for stream.Next() {
		require.True(t, streamed.AddChunk(stream.Current()))
	}
	require.NoError(t, stream.Err())
	return []openai.ChatCompletion{*whole, streamed.ChatCompletion}
}

func TestModels(t *testing.T) {
	list, err := client.Models.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, served.Model, list.Data[0].ID)
}

func TestChatsMatchTransformers(t *testing.T) {
	for _, want := range served.Chats {
		request := openai.ChatCompletionNewParams{
			Model: served.Model, Messages: want.Messages, MaxCompletionTokens: openai.Int(want.MaxTokens), Logprobs: openai.Bool(true), TopLogprobs: openai.Int(3),
		}
		for _, reply := range bothWays(t, request, option.WithJSONSet("repetition_penalty", want.Penalty)) {
			choice := reply.Choices[0]
			require.Equal(t, []any{want.Text, want.Finish, want.PromptTokens}, []any{choice.Message.Content, choice.FinishReason, reply.Usage.PromptTokens})
			require.Len(t, choice.Logprobs.Content, len(want.Tokens))
			for i, got := range choice.Logprobs.Content {
				require.Equal(t, want.Tokens[i].Token, got.Token)
				require.InDelta(t, want.Tokens[i].LogProb, got.Logprob, tolerance)
				for rank, logProb := range want.Tokens[i].Top {
					require.InDelta(t, logProb, got.TopLogprobs[rank].Logprob, tolerance)
				}
			}
		}
	}
}

func TestEchoMatchesTransformers(t *testing.T) {
	want := served.Echo
	reply, err := client.Completions.New(t.Context(), openai.CompletionNewParams{
		Model: openai.CompletionNewParamsModel(served.Model), Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String(want.Prompt)},
		MaxTokens: openai.Int(want.MaxTokens), Echo: openai.Bool(true), Logprobs: openai.Int(0),
	})
	require.NoError(t, err)
	require.Equal(t, want.Prompt+want.Text, reply.Choices[0].Text)
	for i, token := range want.Tokens {
		require.InDelta(t, token.LogProb, reply.Choices[0].Logprobs.TokenLogprobs[i+1], tolerance)
	}
}

var weather = map[string]any{
	"type": "object", "required": []string{"city"}, "additionalProperties": false,
	"properties": map[string]any{"city": map[string]any{"enum": []string{"Paris", "Lyon"}}},
}

const fitsWeather = `^\s*\{\s*"city"\s*:\s*"(Paris|Lyon)"\s*\}\s*$`

func TestSchema(t *testing.T) {
	request := asks("Name a city in France.")
	request.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
		JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "city", Schema: weather, Strict: openai.Bool(true)},
	}
	for _, reply := range bothWays(t, request) {
		require.Equal(t, "stop", reply.Choices[0].FinishReason)
		require.Regexp(t, fitsWeather, reply.Choices[0].Message.Content)
	}
}

func TestTools(t *testing.T) {
	request := asks("What is the weather in Paris?")
	request.Tools = []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "weather", Parameters: weather})}
	request.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "weather"})
	withTools := option.WithBaseURL(os.Getenv("WEFT_TOOLS_URL"))
	var called openai.ChatCompletionMessage
	for _, reply := range bothWays(t, request, withTools) {
		called = reply.Choices[0].Message
		require.Len(t, called.ToolCalls, 1)
		require.Equal(t, []string{"tool_calls", "weather"}, []string{reply.Choices[0].FinishReason, called.ToolCalls[0].Function.Name})
		require.Regexp(t, fitsWeather, called.ToolCalls[0].Function.Arguments)
	}
	request.Messages = append(request.Messages, called.ToParam(), openai.ToolMessage("18 degrees", called.ToolCalls[0].ID))
	request.ToolChoice, request.MaxTokens = openai.ChatCompletionToolChoiceOptionUnionParam{OfAuto: openai.String("none")}, openai.Int(4)
	reply, err := client.Chat.Completions.New(t.Context(), request, withTools)
	require.NoError(t, err)
	require.NotEmpty(t, reply.Choices[0].Message.Content)
}

func TestEmbeddingsMatchTransformers(t *testing.T) {
	reply, err := client.Embeddings.New(t.Context(), openai.EmbeddingNewParams{
		Model: served.Model, Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{"weft", served.Echo.Prompt}},
	})
	require.NoError(t, err)
	require.InDeltaSlice(t, served.Embedding, reply.Data[1].Embedding, tolerance)
}

func TestErrors(t *testing.T) {
	for _, c := range []struct {
		change      option.RequestOption
		status      int
		param, code string
	}{
		{option.WithJSONSet("top_p", 2), http.StatusBadRequest, "top_p", ""},
		{option.WithJSONSet("messages.0.content", strings.Repeat("weft ", 2000)), http.StatusBadRequest, "messages", "context_length_exceeded"},
		{option.WithJSONSet("model", "other"), http.StatusNotFound, "model", "model_not_found"},
		{option.WithAPIKey("wrong"), http.StatusUnauthorized, "", "invalid_api_key"},
	} {
		_, err := client.Chat.Completions.New(t.Context(), asks("Hello"), c.change)
		var got *openai.Error
		require.ErrorAs(t, err, &got)
		require.Equal(t, []any{c.status, c.param, c.code}, []any{got.StatusCode, got.Param, got.Code})
	}
}
