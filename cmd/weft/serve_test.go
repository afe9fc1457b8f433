package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/internal/traffic"
	"github.com/weft/weft/serve"
)

// serving runs weft serve in this process until the test ends, and returns its URL.
func serving(t *testing.T, args ...string) string {
	ctx, stop := context.WithCancel(context.Background())
	printed, stdout := io.Pipe()
	var stderr ranktest.Output
	status := make(chan int, 1)
	go func() {
		status <- execute(ctx, append([]string{"serve", "--port", "0", "--json", "--threads", "1"}, args...), stdout, &stderr)
		stdout.Close()
	}()
	t.Cleanup(func() {
		stop()
		require.Zero(t, <-status, stderr.String())
	})
	line, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err, stderr.String())
	return decoded[serveResult](t, line).URL
}

// checkpointWith is the tiny Llama, with a part of one file replaced.
func checkpointWith(t *testing.T, file, old, replacement string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(llama)))
	require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(strings.Replace(readFile(t, dir, file), old, replacement, 1)), 0o600))
	return dir
}

func TestServeChecksItsFlagsAndPortBeforeItLoads(t *testing.T) {
	t.Setenv(keyVariable, "")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for want, flags := range map[string][]string{
		"choose another --host or --port": {"--port", fmt.Sprint(taken.Addr().(*net.TCPAddr).Port)},
		"./absent: no such folder":        nil,
		"waive it with --no-api-key":      {"--host", "0.0.0.0"},
		`--host "" is open`:               {"--host", ""},
		"the API key is empty":            {"--api-key", ""},
		"cannot be combined":              {"--api-key", "k", "--no-api-key"},
		"--port must be":                  {"--port", "65536"},
		"--max-queue must be":             {"--max-queue", "0"},
		"at most 1 GiB":                   {"--max-body", "2GiB"},
		"must be positive":                {"--drain", "0s"},
		"no scheme or port":               {"--allow-host", "https://a.test"},
		"takes one model":                 {"another"},
	} {
		fails(t.Context(), t, want, append([]string{"serve", "./absent", "--port", "0"}, flags...)...)
	}
}

func TestBeyondLoopbackAnyHostIsAllowedUnlessSomeAreNamed(t *testing.T) {
	for _, c := range []struct {
		flags serveFlags
		want  []string
	}{
		{serveFlags{server: serve.Options{APIKey: "k"}}, []string{serve.AnyHost}},
		{serveFlags{noKey: true}, []string{serve.AnyHost}},
		{serveFlags{noKey: true, server: serve.Options{Hosts: []string{"a.test"}}}, []string{"a.test"}},
	} {
		require.NoError(t, c.flags.guard(net.IPv4zero))
		require.Equal(t, c.want, c.flags.server.Hosts)
	}
}

func TestServeRefusesWhatItCannotObey(t *testing.T) {
	t.Setenv(keyVariable, "")
	dir := checkpointWith(t, "generation_config.json", "{", `{"num_beams": 4,`)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // were it to serve
	defer cancel()
	fails(ctx, t, "--generation-config=false", "serve", dir, "--port", "0")
	broken := filepath.Join(t.TempDir(), "broken.jinja")
	require.NoError(t, os.WriteFile(broken, []byte("{% if %}"), 0o600))
	fails(ctx, t, "template", "serve", llama, "--port", "0", "--chat-template", broken)
	succeeds(t, "bench", "serve", serving(t, dir, "--generation-config=false"), "--requests", "1", "--prompt-tokens", "4", "--max-tokens", "2")
}

func TestBenchServeTimesWeftServe(t *testing.T) {
	t.Setenv(keyVariable, "shuttle")
	bench := func(url string, flags ...string) []string {
		return append([]string{"bench", "serve", url, "--clients", "3", "--prompt-tokens", "40", "--max-tokens", "6", "--api-key", "shuttle"}, flags...)
	}
	url := serving(t, configOnly(t, llama), "--random-weights")
	for range 2 {
		r := decoded[traffic.Report](t, succeeds(t, bench(url, "--json")...))
		require.Equal(t, []int{12, 12 * 40, 12 * 6}, []int{r.Requests, r.PromptTokens, r.OutputTokens})
		require.Less(t, r.CachedTokens, 32, "prompts share only a first token, by chance")
		require.LessOrEqual(t, r.FirstToken.Max, 1000*r.Seconds)
	}
	succeeds(t, bench(url, "--seed", "1")...)
	require.GreaterOrEqual(t, decoded[traffic.Report](t, succeeds(t, bench(url, "--json", "--seed", "1")...)).CachedTokens, 12*32)
	fails(t.Context(), t, "401 Unauthorized", "bench", "serve", url)
	fails(t.Context(), t, "no tokenizer.json", bench(url, "--prompts", "text")...)

	url = strings.TrimSuffix(serving(t, llama, "--name", "tiny"), "/v1")
	for _, form := range []string{"text", "chat"} {
		require.Regexp(t, `and 72 output tokens\nthroughput .*\nfirst token +p50 .*\ngap +p50 .* ms\n$`, succeeds(t, bench(url, "--prompts", form, "--prompt-tokens", "8")...))
	}
	fails(t.Context(), t, "is not served here", bench(url, "--model", "other")...)
}

func TestBenchServeFailsClearly(t *testing.T) {
	var paths sync.Map
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch paths.Store(r.URL.Path, true); r.URL.Path {
		case "/moved/models":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "/silent/models":
			<-r.Context().Done()
		}
	}))
	defer mock.Close()
	for want, args := range map[string][]string{
		"takes the URL of one server":  nil,
		"must look like":               {"weft"},
		"--clients must be at least 1": {mock.URL, "--clients", "0"},
		"use ids, text or chat":        {mock.URL, "--prompts", "words"},
		"lists no model":               {mock.URL},
		"not a stream":                 {mock.URL, "--model", "m"},
		"307":                          {mock.URL + "/moved"},
		"--timeout of 50ms":            {mock.URL + "/silent", "--timeout", "50ms"},
	} {
		fails(t.Context(), t, want, append([]string{"bench", "serve"}, args...)...)
	}
	_, followed := paths.Load("/elsewhere")
	require.False(t, followed)
}
