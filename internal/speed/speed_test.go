package speed

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/models"
)

// Prefill takes 10 s for 100 tokens, and each step of decode 1 s.
func TestRatesDoNotDependOnWhenCallersRead(t *testing.T) {
	timing := func(decode time.Duration, arrivals ...time.Duration) requestTiming {
		for i := range arrivals {
			arrivals[i] *= time.Second
		}
		return requestTiming{arrivals, decode * time.Second}
	}
	for name, c := range map[string]struct {
		timings []requestTiming
		decode  float64
	}{
		"on time":              {[]requestTiming{timing(3, 10, 11, 12, 13)}, 1},
		"the first read late":  {[]requestTiming{timing(3, 12, 12, 12, 13)}, 1},
		"all read at the end":  {[]requestTiming{timing(3, 13, 13, 13, 13), timing(3, 13, 13, 13, 13)}, 2},
		"one began a step ago": {[]requestTiming{timing(7, 5, 10, 11, 12), timing(3, 12, 12, 12, 13)}, 5.0 / 3},
		"no decode":            {[]requestTiming{timing(0, 5), timing(0, 10)}, 0},
	} {
		require.Equal(t, Rates{10, c.decode}, batchRates(100, c.timings), name)
	}
}

func TestARequestThatIsCutShortHasNoRate(t *testing.T) {
	m, err := models.Load(t.Context(), "../../models/testdata/llama", models.Options{Context: 8})
	require.NoError(t, err)
	defer m.Close()
	_, err = Batch{Requests: 2, PromptTokens: 4, MaxTokens: 16}.Measure(t.Context(), m, rand.New(rand.NewPCG(1, 0)))
	require.ErrorContains(t, err, "after 5 of its 16 tokens")
}
