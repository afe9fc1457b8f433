package serve_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

// The names are only ever headers: every request goes to the test's own port.
func TestForeignHostsAndOrigins(t *testing.T) {
	m := load(t, llama, models.Options{})
	s, open := start(t, m, serve.Options{Hosts: []string{"proxy.test"}}), start(t, m, serve.Options{Hosts: []string{serve.AnyHost}})
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Host", "localhost:8000", 200}, {"Host", "LOCALHOST", 200}, {"Host", "[::1]:8000", 200}, {"Host", "proxy.test:443", 200},
		{"Host", "other.test", 403}, {"Host", "localhost.other.test", 403}, {"Host", "127.0.0.1.other.test:8000", 403}, {"Host", "192.0.2.1", 403},
		{"Origin", "http://localhost:3000", 200}, {"Origin", "https://proxy.test", 200},
		{"Origin", "https://other.test", 403}, {"Origin", "null", 403}, {"Origin", "http://localhost@other.test", 403}, {"Origin", "://", 403},
	} {
		require.Equal(t, c.status, s.ask(completions, object{"prompt": "a", "max_tokens": 1}, c.header, c.value).status, c)
		require.Equal(t, c.status, s.ask("/health", nil, c.header, c.value).status, c)
		require.Equal(t, http.StatusOK, open.ask("/v1/models", nil, c.header, c.value).status, c)
	}
}

func TestTheKeyIsNeededAndNeverLogged(t *testing.T) {
	const key, secret = "shuttle-key", "bobbin"
	core, logs := observer.New(zap.DebugLevel)
	s := start(t, load(t, llama, models.Options{}), serve.Options{APIKey: key, Logger: zap.New(core)})
	s.ok("/health", nil)
	for path, body := range map[string]any{"/v1/models": nil, "/metrics": nil, chats: object{"messages": says(secret), "max_tokens": 2}} {
		for _, wrong := range []string{"", "Bearer", "Bearer " + key + "s", "Bearer " + key[:4], "Basic " + key, key} {
			a := s.ask(path, body, "Authorization", wrong)
			require.Equal(t, []any{http.StatusUnauthorized, "invalid_api_key"}, []any{a.status, a.Get("error.code").Str})
			require.NotContains(t, a.text, key)
		}
		require.Equal(t, http.StatusOK, s.ask(path, body, "Authorization", "bearer "+key).status)
	}
	for path, body := range map[string]any{"/" + secret + "?key=" + key: nil, "/v1/models/" + secret: nil, chats: object{"messages": secret}, completions: object{"prompt": "a", secret: 1}} {
		require.Contains(t, s.ask(path, body, "Authorization", "Bearer "+key).text, secret)
	}
	require.Equal(t, 1+3*7+4, logs.Len())
	require.NotRegexp(t, key+"|"+secret, fmt.Sprint(logs.All())+s.ask("/metrics", nil, "Authorization", "Bearer "+key).text)
}
