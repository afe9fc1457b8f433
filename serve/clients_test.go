package serve_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

var (
	short = object{"prompt": []int{4, 5, 6}, "max_tokens": 4, "ignore_eos": true}
	long  = with(short, object{"max_tokens": 8000})
)

// dial opens a connection, and writes the start of a request on it.
func (s *site) dial(text string) net.Conn {
	conn, err := net.Dial("tcp", s.address)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	require.NoError(s.t, err)
	return conn
}

func posting(length int, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", completions, length, body)
}

func statusOn(t *testing.T, conn net.Conn) int {
	a, err := read(http.ReadResponse(bufio.NewReader(conn), nil))
	require.NoError(t, err)
	return a.status
}

func TestAFullQueue(t *testing.T) {
	s, g := gated(t, load(t, llama, models.Options{MaxBatch: 1}), serve.Options{MaxQueue: 2})
	taken := s.later(t.Context(), completions, with(short, object{"n": 2}))
	<-g.reached
	a := s.ask(completions, with(short, object{"n": 2, "stream": true}))
	require.Equal(t, []any{http.StatusTooManyRequests, "1", "rate_limit_error"}, []any{a.status, a.header.Get("Retry-After"), a.Get("error.type").Str})
	s.ok("/health", nil)
	g.open()
	require.Equal(t, http.StatusOK, ranktest.Must(taken()).status)
	for range 20 { // a client that has its reply finds its places free
		s.stream(completions, with(short, object{"n": 3}))
	}
}

func TestAClientThatLeavesFreesItsPlace(t *testing.T) {
	dir := edited(t, nil)
	for name, c := range map[string]struct {
		batch   int
		request object
	}{
		"queued":                {1, long},
		"queued, streaming":     {1, with(long, object{"stream": true})},
		"before its prompt":     {2, with(long, object{"prompt": slices.Repeat([]int{7}, 4000)})},
		"with several prompts":  {2, with(long, object{"prompt": []string{"a", "b"}, "n": 2, "stream": true})},
		"while its echo scores": {2, with(long, object{"echo": true, "logprobs": 1})},
	} {
		t.Run(name, func(t *testing.T) {
			s, g := gated(t, load(t, dir, models.Options{MaxBatch: c.batch}), serve.Options{})
			stays := s.later(t.Context(), completions, with(short, object{"return_token_ids": true}))
			<-g.reached
			body := string(ranktest.Must(json.Marshal(c.request)))
			conn := s.dial(posting(len(body), body))
			s.untilOpen(2)
			require.NoError(t, conn.Close())
			g.open()
			want := generated(t, s.model, models.Request{IDs: []int{4, 5, 6}, MaxTokens: 4, IgnoreEOS: true}).IDs
			require.Equal(t, want, ints(ranktest.Must(stays()).Get("choices.0.token_ids").Array()))
			s.untilIdle()
			until(t, "it is counted as gone", func() bool { return s.metric(`weft_requests_total{path="/v1/completions",status="499"}`) == 1 })
			require.Less(t, s.metric("weft_generated_tokens_total"), 4000.0)
		})
	}
	t.Run("mid-stream", func(t *testing.T) {
		// Were it not cancelled, it would run for longer than the test waits.
		slow := &models.Request{Hook: func([]int, []float32) { time.Sleep(10 * time.Millisecond) }}
		s := start(t, load(t, dir, models.Options{}), serve.Options{Defaults: slow})
		response, err := s.send(t.Context(), completions, with(long, object{"stream": true}))
		require.NoError(t, err)
		require.Contains(t, ranktest.Must(bufio.NewReader(response.Body).ReadString('\n')), "text_completion")
		require.NoError(t, response.Body.Close())
		s.untilIdle()
	})
}

// narrow gives a server's connections so little room that a reply which is not read soon blocks.
type narrow struct{ net.Listener }

func (l narrow) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		err = conn.(*net.TCPConn).SetWriteBuffer(4096)
	}
	return conn, err
}

func TestSilentClientsBlockNobodyAndAreDropped(t *testing.T) {
	m := load(t, edited(t, nil), models.Options{MaxBatch: 1})
	const unread = `{"prompt":"a","max_tokens":250,"n":4,"logprobs":20,"ignore_eos":true,"stream":true}`
	silence := func(opt serve.Options) (s *site, header, body net.Conn) {
		s = startOn(t, narrow{ranktest.Must(net.Listen("tcp", "127.0.0.1:0"))}, m, opt)
		s.dial(posting(len(unread), unread))
		return s, s.dial("POST /v1/comp"), s.dial(posting(100, `{"prompt":`))
	}

	s, _, _ := silence(serve.Options{ClientTimeout: time.Hour})
	until(t, "the unread stream has begun", func() bool { return s.metric("weft_generated_tokens_total") > 0 })
	s.ok(completions, short)
	until(t, "the model has finished what is not read", func() bool { return m.Stats().Running+m.Stats().Waiting == 0 })
	s.untilOpen(2)

	s, header, body := silence(serve.Options{ClientTimeout: time.Second})
	require.Equal(t, http.StatusRequestTimeout, statusOn(t, body))
	_, err := io.ReadAll(header)
	require.NoError(t, err)
	s.untilIdle()
}

func TestAReplyMayOutlastTheClientsTimeout(t *testing.T) {
	s, g := gated(t, load(t, llama, models.Options{}), serve.Options{ClientTimeout: time.Second})
	whole, streamed := s.later(t.Context(), completions, short), s.later(t.Context(), completions, with(short, object{"stream": true}))
	s.untilOpen(2)
	time.Sleep(1200 * time.Millisecond)
	g.open()
	require.Equal(t, "length", ranktest.Must(whole()).Get("choices.0.finish_reason").Str)
	require.Contains(t, ranktest.Must(streamed()).text, "[DONE]")
}

func TestSilentConnectionsGiveWay(t *testing.T) {
	s, g := gated(t, load(t, llama, models.Options{}), serve.Options{MaxConnections: 4})
	busy := s.later(t.Context(), completions, short)
	<-g.reached
	oldest := s.dial("")
	for range 8 {
		s.dial("")
	}
	require.Empty(t, ranktest.Must(io.ReadAll(oldest)))
	for range 8 { // the server asks for each body, which never comes
		conn := s.dial(strings.Replace(posting(100, ""), "\r\n", "\r\nExpect: 100-continue\r\n", 1))
		require.Equal(t, http.StatusContinue, statusOn(t, conn))
	}
	s.ok("/health", nil)
	g.open()
	require.Equal(t, http.StatusOK, ranktest.Must(busy()).status)
}

func TestLargeBodies(t *testing.T) {
	const limit = 128 << 10
	s := start(t, load(t, llama, models.Options{}), serve.Options{MaxBody: limit})
	padded := func(size int) string {
		return fmt.Sprintf(`{"prompt":"a","max_tokens":1}%s`, strings.Repeat(" ", size))[:size]
	}
	s.ok(completions, padded(limit))
	require.Equal(t, http.StatusRequestEntityTooLarge, s.ask(completions, padded(limit+1)).status)
	require.Equal(t, http.StatusRequestEntityTooLarge, statusOn(t, s.dial(posting(1<<40, ""))))
	chunked := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", completions, limit+1, padded(limit+1))
	require.Equal(t, http.StatusRequestEntityTooLarge, statusOn(t, s.dial(chunked)))

	// Bodies that stop just short hold all that large ones may.
	var stalled []net.Conn
	until(t, "a large body is refused", func() bool {
		stalled = append(stalled, s.dial(posting(limit, padded(limit-1))))
		return len(stalled) >= 64 && s.ask(completions, padded(limit)).status == http.StatusTooManyRequests
	})
	s.ok(completions, short)
	for _, conn := range stalled {
		require.NoError(t, conn.Close())
	}
	until(t, "a large body is taken again", func() bool { return s.ask(completions, padded(limit)).status == http.StatusOK })
}

func TestADrainLetsOpenRequestsFinish(t *testing.T) {
	s, g := gated(t, load(t, llama, models.Options{}), serve.Options{Drain: time.Hour})
	open := s.later(t.Context(), completions, with(short, object{"stream": true}))
	<-g.reached
	s.dial("")
	s.drain()
	until(t, "it is not ready", func() bool { return s.ask("/health", nil).status == http.StatusServiceUnavailable })
	require.Equal(t, "shutting_down", s.ask(completions, short).Get("error.code").Str)
	g.open()
	require.Contains(t, ranktest.Must(open()).text, "[DONE]")
	require.NoError(t, s.served())
}

func TestOpenRequestsAreToldWhyTheyEnd(t *testing.T) {
	for code, stop := range map[string]func(*site){
		"shutting_down": func(s *site) { s.drain(); require.NoError(t, s.served()) },
		"model_stopped": func(s *site) { require.NoError(t, s.model.Close()); require.Error(t, s.served()) },
	} {
		slow := &models.Request{Hook: func([]int, []float32) { time.Sleep(10 * time.Millisecond) }}
		s := start(t, load(t, edited(t, nil), models.Options{}), serve.Options{Defaults: slow, Drain: time.Millisecond})
		whole, streamed := s.later(context.Background(), completions, long), s.later(context.Background(), completions, with(long, object{"stream": true}))
		until(t, "both run", func() bool { return s.model.Stats().Running == 2 && s.metric("weft_first_token_seconds_count") == 2 })
		stop(s)
		a := ranktest.Must(whole())
		require.Equal(t, []any{http.StatusServiceUnavailable, code}, []any{a.status, a.Get("error.code").Str})
		events, done := ranktest.Must(streamed()).events()
		require.Equal(t, []any{false, code}, []any{done, events.Get("@reverse.0.error.code").Str})
		require.HTTPStatusCode(t, s.handler.ServeHTTP, http.MethodGet, "http://localhost/health", nil, http.StatusServiceUnavailable)
	}
}
