package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

func TestRunPenalizesAsTransformersDoes(t *testing.T) {
	prompt, _ := fromTransformers(t, llama)
	for _, c := range decoded[[]struct {
		Request models.Request
		IDs     []int
	}](t, readFile(t, llama, "..", "sampling.json")) {
		if r := c.Request; c.IDs != nil && r.Bias == nil {
			flags := fmt.Sprintf("--ignore-eos --max-tokens %d --repetition-penalty %v --presence-penalty %v --frequency-penalty %v",
				len(c.IDs), cmp.Or(r.RepetitionPenalty, 1), r.PresencePenalty, r.FrequencyPenalty)
			require.Equal(t, c.IDs, runJSON(t, append(strings.Fields(flags), llama, "--ids", commas(prompt))...).IDs, flags)
		}
	}
}

func TestRunStopsAtAString(t *testing.T) {
	prompt, greedy := fromTransformers(t, llama)
	// A min-p of 1 leaves only the likeliest token.
	args := []string{llama, "--ids", commas(prompt), "--ignore-eos", "--max-tokens", "32", "--temperature", "2", "--min-p", "1"}
	whole := runJSON(t, args...)
	require.Equal(t, greedy, whole.IDs)
	stop := string([]rune(whole.Text)[6:9])
	got := runJSON(t, append(args, "--stop", "no, never", "--stop", stop)...)
	want, _, _ := strings.Cut(whole.Text, stop)
	require.Equal(t, want, got.Text)
	require.Equal(t, "stop", got.Finish)
	require.Less(t, len(got.IDs), len(greedy))
}

func TestRunWithASystemMessage(t *testing.T) {
	tok, err := tokenizer.Load(llama)
	require.NoError(t, err)
	want, err := tok.EncodeChat([]tokenizer.Message{{Role: "system", Content: "Be brief."}, {Role: "user", Content: "Why?"}}, tokenizer.ChatOptions{})
	require.NoError(t, err)
	require.Equal(t, want, runJSON(t, llama, "Why?", "--system", "Be brief.", "--max-tokens", "1").PromptIDs)
}

// The model does not exist, so each is refused before it is looked for.
func TestBadSamplingFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"--min-p 2":                       "min-p must be from 0 to 1",
		"--repetition-penalty 0":          "for none, use 1",
		"--presence-penalty NaN":          "presence penalty",
		"--stop=":                         "stop string",
		"--system a --raw":                "--system needs the chat template",
		"--schema absent.json":            "--schema: ",
		"--schema flags_sampling_test.go": "is not JSON",
	} {
		fails(t.Context(), t, want, append([]string{"run", "./absent", "hello"}, strings.Fields(flags)...)...)
	}
}

func TestRunWithASchema(t *testing.T) {
	schema := filepath.Join(t.TempDir(), "schema.json")
	require.NoError(t, os.WriteFile(schema, []byte(`{"type": "array", "items": {"enum": ["warp", "weft"]}, "minItems": 2, "maxItems": 2}`), 0o600))
	got := runJSON(t, llama, "Which?", "--schema", schema, "--mesh", "2", "--temperature", "1", "--seed", "1")
	require.Equal(t, "eos", got.Finish)
	words := decoded[[]string](t, got.Text)
	require.Len(t, words, 2)
	require.Subset(t, []string{"warp", "weft"}, words)
}
