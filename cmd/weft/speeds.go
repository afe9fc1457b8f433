package main

import (
	"fmt"
	"slices"
	"time"
)

// speeds is what run and bench generate both report.
type speeds struct {
	Prefill float64 `json:"prefill_tokens_per_s"`
	Decode  float64 `json:"decode_tokens_per_s"`
}

func (s speeds) String() string {
	return fmt.Sprintf("prefill %.1f tokens/s, decode %.1f tokens/s", s.Prefill, s.Decode)
}

// rate is 0 if no time has passed, since JSON has no NaN.
func rate(tokens int, d time.Duration) float64 {
	if d <= 0 {
		return 0
	}
	return float64(tokens) / d.Seconds()
}

func median[T float32 | float64](values []T) T {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
