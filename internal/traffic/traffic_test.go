package traffic

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPercentilesAreByTheNearestRank(t *testing.T) {
	var times []time.Duration
	for ms := range time.Duration(200) {
		times = append(times, (200-ms)*time.Millisecond)
	}
	require.Equal(t, Percentiles{100, 180, 198, 200}, percentiles(times))
	require.Equal(t, Percentiles{2, 3, 3, 3}, percentiles(times[:3]))
	require.Zero(t, percentiles(nil))
}

func TestEveryRequestHasAPromptOfItsOwn(t *testing.T) {
	var prompts sync.Map
	for seed := range uint64(2) {
		report, err := Load{Clients: 3, Requests: 10, PromptTokens: 8, MaxTokens: 4, Seed: seed}.Run(t.Context(),
			func(_ context.Context, prompt []int, maxTokens int, arrived func()) (Usage, error) {
				if _, seen := prompts.LoadOrStore(fmt.Sprint(prompt), true); seen {
					return Usage{}, errors.New("a prompt came twice")
				}
				for range maxTokens {
					arrived()
				}
				return Usage{Prompt: len(prompt)}, nil
			})
		require.NoError(t, err)
		require.Equal(t, []int{80, 40}, []int{report.PromptTokens, report.OutputTokens})
		require.InEpsilon(t, 40/report.Seconds, report.OutputRate, 1e-9)
	}
}

var streams = []struct {
	name, text string
	arrivals   int
	usage      Usage
	fails      string
}{
	{"tokens with no text, then an end", `data: {"choices":[{"text":""}]}
		data: {"choices":[{"text":"","finish_reason":null}]}
		data: {"choices":[{"text":"","finish_reason":"length"}]}
		data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":4}}}
		data: [DONE]`, 2, Usage{9, 4, 2}, ""},
	{"the end comes with the last token", ": ping\r\ndata:{\"choices\":[{\"text\":\"a\",\"finish_reason\":\"stop\"}]}\r\n", 1, Usage{}, ""},
	{"a chat", `data: {"choices":[{"delta":{"role":"assistant","content":null}}]}
		data: {"choices":[{"delta":{"reasoning_content":"a"}}]}
		data: {"choices":[{"delta":{"content":"b"}}]}
		data: {"choices":[{"delta":{},"finish_reason":"stop"}]}`, 2, Usage{}, ""},
	{"cut short", `data: {"choices":[{"text":"a"}]}`, 1, Usage{}, "finish_reason"},
	{"an error", `data: {"error":{"message":"rank 1 died"}}`, 0, Usage{}, `ended with "rank 1 died"`},
	{"no stream", `{"choices":[{"text":"a","finish_reason":"stop"}]}`, 0, Usage{}, "not a stream"},
}

func TestReadingStreams(t *testing.T) {
	for _, c := range streams {
		arrivals := 0
		usage, err := readStream(strings.NewReader(strings.ReplaceAll(c.text, "\t\t", "\n")), func() { arrivals++ })
		require.Equal(t, c.arrivals, arrivals, c.name)
		require.Equal(t, c.usage, usage, c.name)
		if c.fails == "" {
			require.NoError(t, err, c.name)
		} else {
			require.ErrorContains(t, err, c.fails, c.name)
		}
	}
}

func FuzzStream(f *testing.F) {
	for _, c := range streams {
		f.Add(strings.ReplaceAll(c.text, "\t\t", "\n"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readStream(strings.NewReader(text), func() {}); err != nil {
			require.NotContains(t, err.Error(), "\x1b")
		}
	})
}
