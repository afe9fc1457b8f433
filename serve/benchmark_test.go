package serve_test

import (
	"cmp"
	"context"
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/traffic"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

var (
	shape        = flag.String("shape", "../bench/shapes/smollm2-135m", "BenchmarkOverhead: a folder with a config.json")
	device       = flag.String("device", "cpu", "BenchmarkOverhead: cpu or cuda")
	clients      = flag.Int("clients", 16, "BenchmarkOverhead: requests at once")
	requests     = flag.Int("requests", 0, "BenchmarkOverhead: requests in a run (default: one for each client)")
	promptTokens = flag.Int("prompt-tokens", 32, "BenchmarkOverhead: the length of each prompt")
	maxTokens    = flag.Int("max-tokens", 64, "BenchmarkOverhead: tokens to generate for each")
)

// BenchmarkOverhead puts one load through the Go API and through HTTP, in turn, on a model with
// random weights. The clients run in this process, so their cost counts against HTTP.
func BenchmarkOverhead(b *testing.B) {
	m := load(b, *shape, models.Options{
		Mesh: mesh.Config{Device: mesh.Device(*device)}, RandomWeights: true, Context: *promptTokens + *maxTokens, MaxBatch: *clients,
	})
	client, err := traffic.NewClient("http://"+start(b, m, serve.Options{}).address, *clients)
	require.NoError(b, err)
	defer client.Close()
	direct := func(ctx context.Context, prompt []int, maxTokens int, arrived func()) (traffic.Usage, error) {
		stream, err := m.Generate(ctx, models.Request{IDs: prompt, MaxTokens: maxTokens, IgnoreEOS: true})
		if err != nil {
			return traffic.Usage{}, err
		}
		for range stream.Tokens() {
			arrived()
		}
		result, err := stream.Result()
		return traffic.Usage{Prompt: len(result.PromptIDs), Cached: result.CachedTokens, Output: len(result.IDs)}, err
	}

	work := traffic.Load{Clients: *clients, Requests: cmp.Or(*requests, *clients), PromptTokens: *promptTokens, MaxTokens: *maxTokens}
	run := func(name string, send traffic.Sender) float64 {
		work.Seed++ // no run finds its prompts cached
		report, err := work.Run(b.Context(), send)
		require.NoError(b, err)
		require.Equal(b, work.Requests*work.MaxTokens, report.OutputTokens)
		b.Logf("%s: %.1f tokens/s in %.2f s; first token %v; gap %v", name, report.OutputRate, report.Seconds, report.FirstToken, report.Gap)
		return report.Seconds
	}
	run("warm-up", client.Send) // the cache grows, and kernels and graphs are made
	var api, overHTTP float64
	for b.Loop() {
		api += run("Go API", direct)
		overHTTP += run("HTTP", client.Send)
	}
	tokens := float64(b.N * work.Requests * work.MaxTokens)
	b.ReportMetric(tokens/api, "API-tokens/s")
	b.ReportMetric(tokens/overHTTP, "HTTP-tokens/s")
	b.ReportMetric(100*api/overHTTP, "%-of-API")
}
