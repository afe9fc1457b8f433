package serve_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

func TestARequestsModelChoosesItsAdapter(t *testing.T) {
	const adapter = fixtures + "adapters/llama"
	m := load(t, llama, models.Options{Adapters: map[string]string{"tuned": adapter}})
	s, tuned, base := start(t, m, serve.Options{}), start(t, load(t, llama, models.Options{Adapter: adapter}), serve.Options{}), tiny(t)
	require.Equal(t, []string{"weft", "tuned"}, texts(s.ok("/v1/models", nil).Get("data.#.id").Array()))
	require.Equal(t, "tuned", s.ok("/v1/models/tuned", nil).Get("id").String())

	for _, c := range []struct {
		path, field string
		body        object
	}{
		{chats, "choices.0.logprobs.content.0.logprob", object{"messages": says("hello"), "logprobs": true}},
		{completions, "choices.0.logprobs.token_logprobs.2", object{"prompt": []int{5, 6, 7}, "logprobs": 0, "echo": true}},
		{completions, "choices.0.logprobs.token_logprobs.1", object{"prompt": []int{5, 6, 7}, "logprobs": 0}},
	} {
		body := with(c.body, object{"max_tokens": 2, "temperature": 0})
		got, plain := s.ok(c.path, with(body, object{"model": "tuned"})), base.ok(c.path, body).Get(c.field).Float()
		require.Equal(t, "tuned", got.Get("model").String())
		require.InDelta(t, tuned.ok(c.path, body).Get(c.field).Float(), got.Get(c.field).Float(), 1e-4)
		require.InDelta(t, plain, s.ok(c.path, body).Get(c.field).Float(), 1e-4)
		require.NotEqual(t, plain, got.Get(c.field).Float())
	}
	require.Equal(t, http.StatusBadRequest, s.ask(embeddings, object{"model": "tuned", "input": "hello"}).status)
	require.Equal(t, http.StatusNotFound, s.ask(chats, object{"model": "other", "messages": says("hello")}).status)
	_, err := serve.New(m, serve.Options{Name: "tuned"})
	require.ErrorContains(t, err, "both named")
}
