package trace

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/meta"
)

func TestWaitsAreBlamedOnTheLastToArrive(t *testing.T) {
	const ms, pair, all = 1e6, 0b011, 0b111
	f := Timeline([]Record{
		{Spans: []Span{{"a", Links, 100 * ms, 104 * ms, pair}, {"b", Links, 104 * ms, 110 * ms, all}, {"c", Links, 112 * ms, 113 * ms, pair}}},
		{Spans: []Span{{"work", Device, 100 * ms, 103 * ms, 0}, {"a", Links, 103 * ms, 104 * ms, pair}, {"b", Links, 105 * ms, 110 * ms, all}, {"c", Links, 110 * ms, 113 * ms, pair}}},
		{Spans: []Span{{"b", Links, 109 * ms, 110 * ms, all}}},
	})
	var got []string
	for _, e := range f.events {
		if e.Phase == "X" {
			got = append(got, fmt.Sprintf("%d: %s %.0f+%.0f", e.Process-1, e.Name, e.Start/1e3, e.Duration/1e3))
		}
	}
	require.Equal(t, []string{
		"0: wait for rank 1 0+3", "0: a 3+1", "0: wait for rank 2 4+5", "0: b 9+1", "0: c 12+1",
		"1: work 0+3", "1: a 3+1", "1: wait for rank 2 5+4", "1: b 9+1", "1: wait for rank 0 10+2", "1: c 12+1",
		"2: b 9+1",
	}, got)
}

func TestALongRecordSaysWhatItLeavesOut(t *testing.T) {
	r := NewRecorder(meta.NewDevice(0), 64)
	for range maxSpans/64 + 3 {
		r.Run(&device.Zero{})
	}
	require.Len(t, r.Spans, maxSpans/64)
	require.Equal(t, "rank 0 (3 later operations are left out)", Timeline([]Record{r.Record}).events[0].Args.Name)
}
