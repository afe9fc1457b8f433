package serve_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	fixtures = "../models/testdata/"
	llama    = fixtures + "llama" // with a tokenizer of 300 ids, and a context of 128
	endID    = 1

	chats, completions, embeddings = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
)

type object = map[string]any

func with(base, more object) object {
	joined := maps.Clone(base)
	maps.Copy(joined, more)
	return joined
}

func says(text string) []object { return []object{{"role": "user", "content": text}} }

// edited is the tiny Llama with a long context, and with some files replaced.
func edited(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(llama)))
	config := string(ranktest.Must(os.ReadFile(filepath.Join(llama, "config.json"))))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(strings.Replace(config, `"max_position_embeddings": 128`, `"max_position_embeddings": 8192`, 1)), 0o600))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func load(t testing.TB, dir string, opt models.Options) *models.Model {
	if opt.Mesh.Device == "" {
		opt.Mesh = mesh.Config{Shape: opt.Mesh.Shape, Threads: 1}
	}
	m, err := models.Load(t.Context(), dir, opt)
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() }) // some tests have closed it
	return m
}

// A site is a server on a port of its own, and a client of it.
type site struct {
	t       testing.TB
	model   *models.Model
	handler *serve.Server
	address string
	client  *http.Client
	drain   context.CancelFunc
	served  func() error // waits for Serve
}

func start(t testing.TB, m *models.Model, opt serve.Options) *site {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return startOn(t, l, m, opt)
}

func startOn(t testing.TB, l net.Listener, m *models.Model, opt serve.Options) *site {
	handler, err := serve.New(m, opt)
	require.NoError(t, err)
	ctx, drain := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- handler.Serve(ctx, l) }()
	s := &site{t, m, handler, l.Addr().String(), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}, drain, sync.OnceValue(func() error { return <-ended })}
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		drain()
		_ = s.served()
	})
	return s
}

func tiny(t testing.TB) *site { return start(t, load(t, llama, models.Options{}), serve.Options{}) }

// send posts a text as it is, and anything else as JSON. With no body it gets. Headers are names and values.
func (s *site) send(ctx context.Context, path string, body any, headers ...string) (*http.Response, error) {
	method := http.MethodPost
	text, ok := body.(string)
	if body == nil {
		method = http.MethodGet
	} else if !ok {
		text = string(ranktest.Must(json.Marshal(body)))
	}
	request := ranktest.Must(http.NewRequestWithContext(ctx, method, "http://"+s.address+path, strings.NewReader(text)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return s.client.Do(request)
}

type answer struct {
	gjson.Result
	status int
	header http.Header
	text   string
}

func read(response *http.Response, err error) (answer, error) {
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{gjson.ParseBytes(text), response.StatusCode, response.Header, string(text)}, err
}

func (s *site) ask(path string, body any, headers ...string) answer {
	s.t.Helper()
	a, err := read(s.send(s.t.Context(), path, body, headers...))
	require.NoError(s.t, err)
	return a
}

// later asks in the background.
func (s *site) later(ctx context.Context, path string, body any) func() (answer, error) {
	var a answer
	var err error
	var asking sync.WaitGroup
	asking.Go(func() { a, err = read(s.send(ctx, path, body)) })
	return func() (answer, error) { asking.Wait(); return a, err }
}

func (s *site) ok(path string, body any) answer {
	s.t.Helper()
	a := s.ask(path, body)
	require.Equal(s.t, http.StatusOK, a.status, a.text)
	return a
}

// events is a stream as one list, without its [DONE].
func (a answer) events() (list gjson.Result, done bool) {
	text, done := strings.CutSuffix(a.text, "data: [DONE]\n\n")
	return gjson.Parse("[" + strings.ReplaceAll(strings.TrimSpace(strings.TrimPrefix(text, "data: ")), "\n\ndata: ", ",") + "]"), done
}

func (s *site) stream(path string, body object) gjson.Result {
	s.t.Helper()
	a := s.ok(path, with(body, object{"stream": true}))
	events, done := a.events()
	require.True(s.t, done && gjson.Valid(events.Raw), a.text)
	require.Equal(s.t, "text/event-stream", a.header.Get("Content-Type"))
	return events
}

// gather lists what the events of one choice have at a path, with lists flattened and nulls left out.
func gather(events gjson.Result, index int, path string) (all []gjson.Result) {
	for _, event := range events.Array() {
		if choice := event.Get("choices.0"); choice.Exists() && choice.Get("index").Int() == int64(index) {
			all = append(all, choice.Get(path).Array()...)
		}
	}
	return all
}

func texts(values []gjson.Result) (all []string) {
	for _, v := range values {
		all = append(all, v.String())
	}
	return all
}

func joined(values []gjson.Result) string { return strings.Join(texts(values), "") }

func ints(values []gjson.Result) (all []int) {
	for _, v := range values {
		all = append(all, int(v.Int()))
	}
	return all
}

func (s *site) metric(name string) float64 {
	s.t.Helper()
	_, rest, found := strings.Cut("\n"+s.ok("/metrics", nil).text, "\n"+name+" ")
	if !found {
		return 0
	}
	return ranktest.Must(strconv.ParseFloat(rest[:strings.IndexByte(rest, '\n')], 64))
}

// until waits far longer than a loaded machine needs.
func until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting until %s", what)
	}
}

func (s *site) untilOpen(requests int) {
	s.t.Helper()
	until(s.t, "so many requests are open", func() bool { return s.metric("weft_requests_open") == float64(requests) })
}

func (s *site) untilIdle() {
	s.t.Helper()
	s.untilOpen(0)
	until(s.t, "the cache's pages are back", func() bool {
		stats := s.model.Stats()
		return stats.Running+stats.Waiting+stats.CacheUsed == 0
	})
}

func generated(t testing.TB, m *models.Model, r models.Request) models.Result {
	t.Helper()
	stream, err := m.Generate(t.Context(), r)
	require.NoError(t, err)
	result, err := stream.Result()
	require.NoError(t, err)
	return result
}

// A gate holds every draw of a server until it is opened.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

func gated(t testing.TB, m *models.Model, opt serve.Options) (*site, *gate) {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	opt.Defaults = &models.Request{Hook: func([]int, []float32) { g.reach(); <-g.opened }}
	s := start(t, m, opt)
	t.Cleanup(g.open)
	return s, g
}
