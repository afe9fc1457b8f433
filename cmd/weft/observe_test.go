package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRunWritesEveryRanksTrace(t *testing.T) {
	for _, processes := range []bool{false, true} {
		file := filepath.Join(t.TempDir(), "trace.json")
		args := []string{"run", llama, "--ids", "1,2,3", "--max-tokens", "3", "--mesh", "2", "--trace", file, "--log", "debug"}
		if processes {
			args = launched(t, 2, args...)
		}
		status, _, stderr := outcome(t, args...)
		require.Zero(t, status, stderr)
		require.Contains(t, stderr, "mesh opened")
		require.Contains(t, stderr, "one-shot")
		attention := map[int]int{}
		for _, e := range decoded[struct {
			TraceEvents []struct {
				Name string
				Pid  int
			}
		}](t, readFile(t, file)).TraceEvents {
			if e.Name == "attention" {
				attention[e.Pid]++
			}
		}
		layers := decoded[struct {
			N int `json:"num_hidden_layers"`
		}](t, readFile(t, llama, "config.json")).N
		require.Equal(t, map[int]int{1: 3 * layers, 2: 3 * layers}, attention)
	}
	status, _, stderr := outcome(t, "run", llama, "--ids", "1", "--max-tokens", "1", "--trace", filepath.Join(t.TempDir(), "absent", "x"))
	require.Equal(t, 1, status)
	require.Contains(t, stderr, "--trace")
	fails(t.Context(), t, "--log", "run", llama, "--log", "loud")
}
