package serve

import (
	"bytes"
	"fmt"
	"net/http"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// meters are one server's, so a process may have several.
type meters struct {
	set                       *metrics.Set
	prompt, cached, generated *metrics.Counter
	firstToken, gap           *metrics.PrometheusHistogram
}

// seconds spans a GPU's step and a CPU's long reply.
var seconds = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 25, 50, 100, 250}

func newMeters() *meters {
	set := metrics.NewSet()
	return &meters{
		set:    set,
		prompt: set.NewCounter("weft_prompt_tokens_total"), cached: set.NewCounter("weft_cached_prompt_tokens_total"),
		generated:  set.NewCounter("weft_generated_tokens_total"),
		firstToken: set.NewPrometheusHistogramExt("weft_first_token_seconds", seconds),
		gap:        set.NewPrometheusHistogramExt("weft_token_gap_seconds", seconds),
	}
}

func (m *meters) concluded(route string, status int, took time.Duration, u usage) {
	m.set.GetOrCreateCounter(fmt.Sprintf(`weft_requests_total{path=%q,status="%d"}`, route, status)).Inc()
	if status == http.StatusOK {
		m.set.GetOrCreatePrometheusHistogramExt(fmt.Sprintf(`weft_request_seconds{path=%q}`, route), seconds).Update(took.Seconds())
	}
	m.prompt.Add(u.Prompt)
	m.cached.Add(u.Details.Cached)
}

func (x *exchange) writeMetrics() error {
	var b bytes.Buffer
	x.metrics.set.WritePrometheus(&b)
	stats := x.model.Stats()
	for _, gauge := range []struct {
		name  string
		value int
	}{
		{"weft_requests_open", x.queue.open()},
		{"weft_sequences_running", stats.Running}, {"weft_sequences_waiting", stats.Waiting},
		{"weft_cache_used_tokens", stats.CacheUsed}, {"weft_cache_reusable_tokens", stats.CacheCached}, {"weft_cache_capacity_tokens", stats.CacheCapacity},
	} {
		metrics.WriteGaugeUint64(&b, gauge.name, uint64(gauge.value))
	}
	metrics.WriteCounterUint64(&b, "weft_preemptions_total", uint64(stats.Preemptions))
	metrics.WriteCounterUint64(&b, "weft_drafted_tokens_total", uint64(stats.Drafted))
	metrics.WriteCounterUint64(&b, "weft_accepted_tokens_total", uint64(stats.Accepted))
	metrics.WriteProcessMetrics(&b)
	x.w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	return x.write(b.Bytes())
}
