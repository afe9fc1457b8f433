package main

import (
	"bufio"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/train"
)

const trainingRows = "../../train/testdata/rows.jsonl"

func training(output string, flags ...string) []string {
	return append([]string{"train", llama, "--data", trainingRows, "--output", output, "--json", "--threads", "1", "--batch", "4", "--lr", "1e-3"}, flags...)
}

func stepsOf(t *testing.T, stdout string) (steps []train.Step) {
	for line := range strings.Lines(stdout) {
		steps = append(steps, decoded[train.Step](t, line))
	}
	return steps
}

func savedLoss(t *testing.T, folder string) float64 {
	return decoded[scoreResult](t, succeeds(t, "score", folder, "--data", trainingRows, "--json")).Loss
}

func TestTrainFollowsTorch(t *testing.T) {
	want, output := decoded[[]train.Step](t, readFile(t, "../../train/testdata/torch.json")), t.TempDir()
	got := stepsOf(t, succeeds(t, training(output, "--steps", "7", "--shuffle=false", "--schedule", "cosine", "--warmup", "2", "--weight-decay", "0.1")...))
	require.Len(t, got, len(want))
	for i, s := range got {
		require.InEpsilon(t, want[i].Loss, s.Loss, 1e-4)
		require.Positive(t, s.TokensPerSecond)
	}
	require.Regexp(t, `^step 1/1  loss .* held-out loss .*\n.* is saved after 1 steps.*loss.svg\n$`,
		succeeds(t, training(t.TempDir(), "--steps", "1", "--json=false", "--eval-data", trainingRows)...))
}

func TestTrainRefuses(t *testing.T) {
	for want, flag := range map[string]string{
		"--exact": "--exact", "--steps must": "--steps=0", "rate must": "--lr=-1", `"linear"`: "--schedule=linear",
		"standard input": "--data=-", "a file and a folder": "--output=", "absent.jsonl": "--data=absent.jsonl",
	} {
		fails(t.Context(), t, want, training(t.TempDir(), flag)...)
	}
}

// signalled starts a command, and signals it a while after its first step. It returns its last step.
func signalled(t *testing.T, signal os.Signal, after time.Duration, args ...string) (last int, stderr string) {
	var errs strings.Builder
	command := exec.CommandContext(t.Context(), os.Args[0], append([]string{asCommand}, args...)...)
	command.Stderr = &errs
	out, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); last = decoded[train.Step](t, lines.Text()).Step {
		if last == 0 {
			time.Sleep(after)
			require.NoError(t, command.Process.Signal(signal))
		}
	}
	require.Error(t, command.Wait())
	require.Positive(t, last, errs.String())
	return last, errs.String()
}

func TestAKilledRunEndsWhereAnUnbrokenOneDoes(t *testing.T) {
	// Most of the time goes on saving, so that is where most kills fall.
	output, unbroken, random, last := t.TempDir(), t.TempDir(), rand.New(rand.NewPCG(1, 2)), 0
	for _, mesh := range []string{"--mesh=3", "--replicas=2", "--mesh=1", "--mesh=2x2"} {
		last, _ = signalled(t, os.Kill, time.Duration(random.IntN(60))*time.Millisecond, training(output, "--steps", "100000", "--save-every", "1", "--resume", mesh)...)
	}
	steps := "--steps=" + commas([]int{last + 2})
	got, want := stepsOf(t, succeeds(t, training(output, steps, "--resume")...)), stepsOf(t, succeeds(t, training(unbroken, steps)...))
	require.LessOrEqual(t, len(got), 3, "more than one step was lost")
	for _, s := range got {
		require.InDelta(t, want[s.Step-1].Loss, s.Loss, 1e-3)
	}
	require.InDelta(t, savedLoss(t, unbroken), savedLoss(t, output), 1e-3)
}

func TestCtrlCSavesFirst(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs signals, and ranks that are processes")
	}
	for _, launcher := range [][]string{nil, launched(t, 2)} {
		output := t.TempDir()
		last, stderr := signalled(t, os.Interrupt, 0, slices.Concat(launcher, training(output, "--steps", "100000", "--replicas", "2"))...)
		require.Contains(t, stderr, "saved after step "+commas([]int{last}))
		require.Len(t, stepsOf(t, succeeds(t, training(output, "--resume", "--steps", commas([]int{last + 1}))...)), 1)
	}
}

func TestPlanSaysWhetherTrainingFits(t *testing.T) {
	args := []string{"plan", "../../bench/shapes/smollm2-135m", "--train", "--profile", "H100", "--batch", "256", "--prompt-tokens", "2048"}
	require.True(t, decoded[trainingPlan](t, succeeds(t, append(args, "--json")...)).Fits)
	require.Contains(t, succeeds(t, append(args, "--micro-batch", "256")...), "does not fit")
	fails(t.Context(), t, "--max-tokens does not apply to --train", append(args, "--max-tokens", "2")...)
}
