package serve_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

// A crowd is mixed load on a server whose cache and queue are too small for it.
type crowd struct {
	*site
	answered, refused, left atomic.Int64
}

func newCrowd(t testing.TB) *crowd {
	m := load(t, edited(t, nil), models.Options{Mesh: mesh.Config{Shape: mesh.Shape{2}}, Context: 256, MaxBatch: 6, CacheTokens: 640})
	return &crowd{site: start(t, m, serve.Options{MaxQueue: 12})}
}

func mixedRequest(rng *rand.Rand) (path string, request object, status int) {
	// Many prompts start alike, and so share pages.
	ids := slices.Repeat([]int{10 + rng.IntN(4)}, 1+rng.IntN(120))
	for range rng.IntN(20) {
		ids = append(ids, 4+rng.IntN(290))
	}
	text := fmt.Sprint(ids[:min(len(ids), 40)], rng.Int())
	request = object{"max_tokens": 1 + rng.IntN(100), "n": 1 + rng.IntN(3), "temperature": rng.IntN(2), "stream": rng.IntN(2) == 0}
	switch rng.IntN(8) {
	case 0:
		return embeddings, object{"input": []string{text, "weft"}}, http.StatusOK
	case 1:
		return completions, with(request, object{"prompt": [][]int{ids, {300}}}), http.StatusBadRequest
	case 2:
		return completions, with(request, object{"prompt": ids, "echo": true, "logprobs": 2}), http.StatusOK
	case 3:
		return chats, with(request, object{"messages": says(text), "stop": "e", "logprobs": true, "frequency_penalty": 0.5}), http.StatusOK
	case 4:
		// Schemas are few, or the model's cache of them would take minutes to fill, and look like a leak.
		schema := object{"type": "array", "items": object{"enum": []int{1000 + rng.IntN(32), 1}}}
		return chats, with(request, object{"messages": says(text), "response_format": object{"type": "json_schema", "json_schema": object{"schema": schema}}}), http.StatusOK
	}
	return completions, with(request, object{"prompt": ids, "ignore_eos": true, "cache_salt": fmt.Sprint(rng.IntN(2) * rng.Int())}), http.StatusOK
}

// ask makes one request, which has a whole answer unless its client left.
func (c *crowd) ask(rng *rand.Rand) {
	path, request, status := mixedRequest(rng)
	patience, leaves := 2*time.Minute, rng.IntN(3) == 0
	if leaves {
		patience = time.Duration(rng.ExpFloat64() * float64(20*time.Millisecond))
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	a, err := read(c.send(ctx, path, request))
	switch {
	case leaves && errors.Is(err, context.DeadlineExceeded):
		c.left.Add(1)
		return
	case !assert.NoError(c.t, err, "a request went unanswered: %v", request):
		return
	case a.status == http.StatusTooManyRequests:
		c.refused.Add(1)
		time.Sleep(20 * time.Millisecond)
		return
	}
	c.answered.Add(1)
	if !assert.Equal(c.t, status, a.status, a.text) || status != http.StatusOK || path == embeddings {
		return
	}
	finishes := a.Get("choices.#.finish_reason")
	if events, done := a.events(); request["stream"] == true && assert.True(c.t, done, a.text) {
		finishes = events.Get("#.choices.0.finish_reason")
	}
	assert.Len(c.t, slices.DeleteFunc(texts(finishes.Array()), func(s string) bool { return s == "" }), request["n"].(int), a.text)
}

// round has a dozen clients make some requests each, and then checks that nothing is held for them.
func (c *crowd) round(seed, requests int) {
	var clients sync.WaitGroup
	for client := range 12 {
		clients.Go(func() {
			for rng, i := rand.New(rand.NewPCG(uint64(seed), uint64(client))), 0; i < requests; i++ {
				c.ask(rng)
			}
		})
	}
	clients.Wait()
	c.untilIdle()
}

// untouched checks that every place in the queue is free, and that the model answers as it should.
func (c *crowd) untouched() {
	prompt, greedy := fromTransformers(llama)
	a := c.ok(completions, object{"prompt": prompt, "n": 6 + 12, "max_tokens": len(greedy), "ignore_eos": true, "return_token_ids": true})
	for _, ids := range a.Get("choices.#.token_ids").Array() {
		require.Equal(c.t, greedy, ints(ids.Array()))
	}
}

func TestMixedLoadWithDisconnects(t *testing.T) {
	c := newCrowd(t)
	c.round(1, 10)
	c.untouched()
	require.Positive(t, c.answered.Load())
}

// held is what the process holds with no client connected.
func (c *crowd) held() map[string]float64 {
	c.client.CloseIdleConnections()
	time.Sleep(200 * time.Millisecond) // for both ends to notice
	debug.FreeOSMemory()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	all := map[string]float64{"goroutines": float64(runtime.NumGoroutine()), "heap-MB": float64(heap.HeapAlloc) / 1e6}
	if runtime.GOOS == "linux" {
		all["descriptors"] = float64(len(ranktest.Must(os.ReadDir("/proc/self/fd"))))
		all["resident-MB"] = c.metric("process_resident_memory_bytes") / 1e6
	}
	return all
}

// BenchmarkSoak fails if a request goes unanswered, or if pages, places, goroutines, descriptors
// or memory are lost. Run it with -benchtime 20m, and with -v to see every minute's figures.
func BenchmarkSoak(b *testing.B) {
	const warmUp, requests = 5, 100
	c, round := newCrowd(b), 0
	for ; round < warmUp; round++ { // pools and caches come to stay
		c.round(round, requests)
	}
	early, next := c.held(), time.Minute
	for ; b.Loop(); round++ {
		c.round(round, requests)
		c.untouched()
		require.False(b, b.Failed())
		if b.Elapsed() > next {
			b.Logf("after %v: %v", next, c.held())
			next += time.Minute
		}
	}
	for what, late := range c.held() {
		b.ReportMetric(early[what], what+"-early")
		b.ReportMetric(late, what+"-late")
		assert.LessOrEqual(b, late, early[what]+map[string]float64{"heap-MB": 8, "resident-MB": 32}[what], what)
	}
	b.ReportMetric(float64(c.answered.Load()), "answered")
	b.ReportMetric(float64(c.refused.Load()), "429s")
	b.ReportMetric(float64(c.left.Load()), "disconnects")
	b.ReportMetric(float64(c.model.Stats().Preemptions), "pre-emptions")
}
