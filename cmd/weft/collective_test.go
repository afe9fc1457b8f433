package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/meshtest"
	"github.com/weft/weft/mesh"
)

// asCommand, as the first argument, makes the test binary the weft command.
const asCommand = "as-weft"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asCommand {
		os.Args = os.Args[1:]
		main()
	}
	m.Run()
}

func launched(t *testing.T, ranks int, args ...string) []string {
	if runtime.GOOS != "linux" {
		t.Skip("ranks are processes only on Linux")
	}
	return append([]string{"launch", "-n", fmt.Sprint(ranks), "--", os.Args[0], asCommand}, args...)
}

// outcome runs a command line whose output several processes write.
func outcome(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errs meshtest.Output
	return execute(t.Context(), args, &out, &errs), out.String(), errs.String()
}

func TestBenchCollectives(t *testing.T) {
	meshtest.Configs(t, []mesh.Shape{{1}, {3}, {2, 2}}, func(t *testing.T, config mesh.Config) {
		for _, op := range []string{"allreduce", "allgather", "reducescatter", "alltoall"} {
			base := []string{"bench", op, "--json", "--runs", "3", "--mesh", config.Shape.String(), "--device", string(config.Device)}
			var sizes []float64
			for line := range strings.Lines(succeeds(t, append(base, "--bytes", "0,64, 16384,0.125MiB", "--in-heap")...)) {
				got := decoded[map[string]any](t, line)
				require.Len(t, got, 6)
				require.Equal(t, op, got["op"])
				require.EqualValues(t, meshtest.Ranks(config.Shape), got["ranks"])
				require.Positive(t, got["median_us"])
				require.Contains(t, got, "bus_gb_per_s")
				require.Zero(t, got["max_error"])
				sizes = append(sizes, got["bytes"].(float64))
			}
			require.Equal(t, []float64{0, 64, 16384, 131072}, sizes)
			succeeds(t, append(base, "--shape", "7x33", "--dtype", "bf16")...)
		}
	})
}

func TestBenchReportsTheErrorOfAWireFormat(t *testing.T) {
	last := 0.0
	for _, wire := range []string{"bf16", "q8", "q6", "q4"} {
		got := decoded[operationResult](t, succeeds(t, "bench", "allreduce", "--json", "--runs", "1", "--mesh", "4", "--bytes", "16KiB", "--wire", wire))
		require.Greater(t, got.MaxError, last, wire)
		last = got.MaxError
	}
}

func TestBadBenchmarks(t *testing.T) {
	for want, args := range map[string]string{
		`"12XB" is not a size`:           "--bytes 64,12XB",
		"not a whole number of f32":      "--bytes 6",
		"such as 8192x7168":              "--shape 8192",
		"500 links were asked for":       "--mesh 2 --links 500",
		`unknown wire format "q3"`:       "--wire q3",
		"q8 runs as two-shot, not as ri": "--wire q8 --algorithm ring",
		"at most 64 ranks":               "--mesh 65",
	} {
		fails(t.Context(), t, want, append([]string{"bench", "allreduce"}, strings.Fields(args)...)...)
	}
	fails(t.Context(), t, "weft launch -n 2", "launch", "--", "true")
}

func TestLaunchedRanksPrintOnce(t *testing.T) {
	meshtest.Launches(t, []mesh.Shape{{2}, {2, 2}}, func(t *testing.T, config mesh.Config) {
		ranks, shared := meshtest.Ranks(config.Shape), []string{"--json", "--device", string(config.Device)}
		status, stdout, stderr := outcome(t, launched(t, ranks, append([]string{"bench", "allreduce", "--bytes", "64", "--runs", "2"}, shared...)...)...)
		require.Zero(t, status, stderr)
		require.Equal(t, ranks, decoded[operationResult](t, stdout).Ranks)

		const model = "../../models/testdata/llama-untied"
		prompt, greedy := fromTransformers(t, model)
		status, stdout, stderr = outcome(t, launched(t, ranks, append([]string{
			"run", model, "--ids", commas(prompt), "--max-tokens", "32", "--ignore-eos", "--mesh", config.Shape.String(),
		}, shared...)...)...)
		require.Zero(t, status, stderr)
		require.Empty(t, stderr)
		require.Equal(t, greedy, decoded[runResult](t, stdout).IDs)
	})
}

func TestLaunchReturnsTheFirstFailure(t *testing.T) {
	status, stdout, stderr := outcome(t, launched(t, 3, "run", "--mesh", "2")...)
	require.Equal(t, 1, status)
	require.Empty(t, stdout)
	require.Equal(t, 3, strings.Count(stderr, "mesh 2 has 2 ranks, but 3 processes were launched"))

	var errs bytes.Buffer
	require.Equal(t, 42, execute(t.Context(), []string{"launch", "-n", "1", "sh", "-c", "exit 42"}, nil, &errs))
	require.Equal(t, "weft: rank 0 exited with status 42\n", errs.String())
}
