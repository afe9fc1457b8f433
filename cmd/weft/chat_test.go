package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft/weft/tokenizer"
)

// llamaWith is a copy of the small Llama, with some files replaced.
func llamaWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(llama)))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

// promptExit spares the race detector's second of sleep at the end of each process.
const promptExit = "GORACE=atexit_sleep_ms=0"

// chatted pipes input to weft chat, which is a process of its own since it takes over Ctrl-C.
func chatted(t *testing.T, input string, args ...string) (stdout, stderr string, err error) {
	var out, errs strings.Builder
	c := exec.CommandContext(t.Context(), os.Args[0], append([]string{asCommand, "chat"}, args...)...)
	c.Stdin, c.Stdout, c.Stderr = strings.NewReader(input), &out, &errs
	c.Env = append(os.Environ(), promptExit)
	err = c.Run()
	return out.String(), errs.String(), err
}

func chatResults(t *testing.T, input string, args ...string) (results []chatResult, stderr string) {
	stdout, stderr, err := chatted(t, input, append(args, "--json")...)
	require.NoError(t, err, stderr)
	for line := range strings.Lines(stdout) {
		results = append(results, decoded[chatResult](t, line))
	}
	return results, stderr
}

func TestChatKeepsTheConversation(t *testing.T) {
	got, stderr := chatResults(t, "One\r\n\nTwo\\\nlines\n/retry\n/clear\n/system\n/etc/hosts\n/exit\nunread", llama, "--system", "Be brief", "--max-tokens", "3")
	require.Len(t, got, 4)
	assert.Empty(t, stderr)
	tok, err := tokenizer.Load(llama)
	require.NoError(t, err)
	first := []tokenizer.Message{{Role: "system", Content: "Be brief"}, {Role: "user", Content: "One"}}
	second := slices.Concat(first, []tokenizer.Message{{Role: "assistant", Content: got[0].Text}, {Role: "user", Content: "Two\nlines"}})
	for i, chat := range [][]tokenizer.Message{first, second, second, {{Role: "user", Content: "/etc/hosts"}}} {
		want, err := tok.EncodeChat(chat, tokenizer.ChatOptions{})
		require.NoError(t, err)
		assert.Equal(t, want, got[i].PromptIDs, "reply %d", i)
	}
	stdout, _, err := chatted(t, "/etc/hosts", llama, "--max-tokens", "3")
	require.NoError(t, err)
	assert.Equal(t, got[3].Text+"\n", stdout)
}

func TestChatSamplesAsTheCheckpointSays(t *testing.T) {
	dir := llamaWith(t, map[string]string{"generation_config.json": `{"do_sample": true, "temperature": 5.0, "top_k": 40}`})
	chat := func(flags ...string) []int {
		got, _ := chatResults(t, "Hi", append([]string{dir, "--max-tokens", "8", "--seed", "1"}, flags...)...)
		return got[0].IDs
	}
	run := func(flags ...string) []int {
		return decoded[runResult](t, succeeds(t, append([]string{"run", dir, "Hi", "--max-tokens", "8", "--seed", "1", "--json"}, flags...)...)).IDs
	}
	require.NotEqual(t, run(), run("--temperature", "5", "--top-k", "40"))
	assert.Equal(t, run("--temperature", "5", "--top-k", "40"), chat())
	assert.Equal(t, run(), chat("--temperature", "0"))
}

func TestChatGoesOnWhenTheContextIsFull(t *testing.T) {
	got, stderr := chatResults(t, strings.Repeat("Hi\n", 6), talkative(t), "--context", "100")
	require.Len(t, got, 6)
	for _, reply := range got {
		assert.LessOrEqual(t, len(reply.PromptIDs), 75)
	}
	assert.Contains(t, stderr, "the reply filled the context of 100 tokens")
	assert.Contains(t, stderr, "no longer sees the oldest turns (1 dropped)")
}

// talkative is a model with a long context, which never ends a reply.
func talkative(t *testing.T) string {
	config := strings.NewReplacer(`"eos_token_id": 1`, `"eos_token_id": null`, `embeddings": 128`, `embeddings": 32768`).Replace(readFile(t, llama, "config.json"))
	return llamaWith(t, map[string]string{"config.json": config, "generation_config.json": "{}", "tokenizer_config.json": "{}"})
}

func TestChatShowsReasoningApart(t *testing.T) {
	template := filepath.Join(t.TempDir(), "template.jinja")
	require.NoError(t, os.WriteFile(template, []byte("{{ messages[-1].content }}<think>{{ '</think>' if enable_thinking is false }}"), 0o600))
	args := []string{llama, "--chat-template", template, "--max-tokens", "8"}
	got, _ := chatResults(t, "Hi\n/think off\nHi", args...)
	require.Len(t, got, 2)
	require.NotEmpty(t, got[0].Reasoning)
	assert.Empty(t, got[0].Text+got[1].Reasoning)

	stdout, stderr, err := chatted(t, "Hi\n/think off\nHi", args...)
	require.NoError(t, err)
	assert.Equal(t, "\n"+got[1].Text+"\n", stdout)
	assert.Equal(t, got[0].Reasoning+"\n\n", stderr)
}

func TestBadChats(t *testing.T) {
	plain := llamaWith(t, nil)
	require.NoError(t, os.Remove(filepath.Join(plain, "chat_template.jinja")))
	for _, c := range []struct {
		want, input string
		args        []string
	}{
		{"no chat template", "", []string{plain}},
		{"takes one model", "", []string{llama, "Hi"}},
		{"--chat-template", "", []string{llama, "--chat-template", filepath.Join(plain, "absent")}},
		{"--max-tokens", "", []string{llama, "--max-tokens", "0"}},
		{"no command /halp", "/halp", []string{llama}},
		{"no switch for thinking", "/think on", []string{llama}},
		{"send a shorter message", strings.Repeat("x", 200), []string{llama}},
	} {
		stdout, stderr, err := chatted(t, c.input, c.args...)
		assert.Error(t, err)
		assert.Empty(t, stdout)
		assert.Regexp(t, "^weft: .*"+c.want+".*\n$", stderr)
	}
}

func typing(keys string, screen io.Writer) *editor {
	return &editor{in: bufio.NewReader(strings.NewReader(keys)), out: screen, size: func() (int, int) { return 10, 3 }}
}

func TestEditing(t *testing.T) {
	const left, up, down = "\x1b[D", "\x1b[A", "\x1b[B"
	for keys, want := range map[string][]string{
		"wft" + left + left + "e\r":                               {"weft"},
		"织布e\u0301👩\u200d👧\x7f\x7f" + left + "\x1b[3~机\r":         {"织机"},
		"one two\x17three\x01\x04\x1bf\x0b\r":                     {"ne"},
		"gone\x15a\x1b[15~\x1b\x1b[Db\r":                          {"ba"},
		"a\rb\rc" + up + up + up + "!\r" + "d" + up + down + "\r": {"a", "b", "a!", "d"},
		"a\\\rb\x1b\rc\r":                                         {"a\nb\nc"},
		"x" + pasteStart + "a\r\n\tb~\r\x03c" + pasteEnd + "y\r":  {"xa\n\tb~\ncy"},
		"dropped\x03kept\r\x04unread\r":                           {"", "kept"},
	} {
		e := typing(keys, io.Discard)
		var got []string
		for text, err := e.read(); err == nil; text, err = e.read() {
			got = append(got, text)
		}
		assert.Equal(t, want, got, "%q", keys)
	}
}

func TestTheEditorCountsColumnsAndRows(t *testing.T) {
	var screen strings.Builder
	e := typing("", &screen)
	e.before, e.after = "织布机织布", "ab\nc"
	e.draw(false)
	assert.Equal(t, "\r\x1b[J> 织布机\r\n  织布ab\r\n  c\x1b[1A\x1b[7G", screen.String())

	screen.Reset()
	e.before, e.after = "1\n2\n3\n4", "\n5"
	e.draw(false)
	assert.Equal(t, "\x1b[1A\r\x1b[J  2\r\n  3\r\n  4\x1b[4G", screen.String())
}

func FuzzEditor(f *testing.F) {
	f.Add("a\x1b[D织\x7f\x1b[A" + pasteStart + "\r\n" + pasteEnd + "\x17\r")
	f.Fuzz(func(t *testing.T, keys string) {
		e := typing(keys, io.Discard)
		for text, err := e.read(); err == nil; text, err = e.read() {
			require.Equal(t, printable(text), text)
		}
	})
}
