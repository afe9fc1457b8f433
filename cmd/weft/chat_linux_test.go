package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/tokenizer"
)

// A session is the command on a pseudo-terminal of its own.
type session struct {
	*testing.T
	command       *exec.Cmd
	keyboard, tty *os.File
	screen        ranktest.Output
	seen          int
}

func onTerminal(t *testing.T, args ...string) *session {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	s := &session{T: t, keyboard: keyboard, tty: tty, command: exec.CommandContext(t.Context(), os.Args[0], append([]string{asCommand}, args...)...)}
	s.command.Stdin, s.command.Stdout, s.command.Stderr = tty, tty, tty
	s.command.Env = append(os.Environ(), "TERM=xterm", promptExit)
	s.command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, s.command.Start())
	go func() { _, _ = io.Copy(&s.screen, keyboard) }() // until the terminal closes
	t.Cleanup(func() {
		_ = s.command.Wait() // the test has, unless it failed
		tty.Close()
		keyboard.Close()
	})
	return s
}

// enter types keys, waits for the screen to show more that matches, and returns the match.
func (s *session) enter(keys, pattern string) string {
	s.Helper()
	_, err := io.WriteString(s.keyboard, keys)
	require.NoError(s, err)
	wanted := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		more := s.screen.String()[s.seen:]
		if at := wanted.FindStringIndex(more); at != nil {
			s.seen += at[1]
			return more[at[0]:at[1]]
		}
		require.True(s, time.Now().Before(deadline), "%q is not in %.2000q", pattern, more)
	}
}

func (s *session) echoes() bool {
	settings, err := unix.IoctlGetTermios(int(s.tty.Fd()), unix.TCGETS)
	require.NoError(s, err)
	return settings.Lflag&unix.ECHO != 0
}

const rawPrompt = `(?s)\x1b\[\?2004h.*> `

func TestChatOnATerminal(t *testing.T) {
	tok, err := tokenizer.Load(llama)
	require.NoError(t, err)
	s := onTerminal(t, "chat", llama, "--json", "--max-tokens", "2")
	ask := func(keys string) string {
		prompt := tok.Decode(decoded[chatResult](t, s.enter(keys, `\{"prompt_ids".*\}`)).PromptIDs)
		s.enter("", rawPrompt)
		return prompt[strings.LastIndex(prompt, "user\n"):]
	}
	s.enter("", rawPrompt)
	assert.Equal(t, "user\nweftassistant\n", ask("wet\x1b[Df\r"))
	assert.Equal(t, "user\nweft!assistant\n", ask("\x1b[A!\r"))
	s.enter("\x03", "(?s)Ctrl-D leaves.*"+rawPrompt)
	s.enter(strings.Repeat("x", 200)+"\r", "(?s)send a shorter message.*"+rawPrompt)
	assert.Equal(t, "user\na\nbassistant\n", ask(pasteStart+"a\rb"+pasteEnd+"\r"))
	s.enter("\x04", "")
	require.NoError(t, s.command.Wait())
	assert.True(t, s.echoes())
}

func TestCtrlCStopsOnlyTheReply(t *testing.T) {
	args := []string{"chat", talkative(t), "--threads", "1"}
	for name, args := range map[string][]string{"alone": args, "launched": launched(t, 2, args...)} {
		t.Run(name, func(t *testing.T) {
			s := onTerminal(t, args...)
			s.enter("", "> ")
			for range 2 {
				s.enter("Hi\r", `(?s)Hi.*\n.{40}`)
				s.enter("\x03", `\n(\x1b\[\?2004h\r\x1b\[J)?> `)
			}
			s.enter("\x04", "")
			require.NoError(t, s.command.Wait())
			assert.NotContains(t, s.screen.String(), "filled the context")
		})
	}
}

func TestChatRestoresTheTerminalWhenItIsTerminated(t *testing.T) {
	s := onTerminal(t, "chat", llama)
	s.enter("", rawPrompt)
	require.False(t, s.echoes())
	require.NoError(t, s.command.Process.Signal(syscall.SIGTERM))
	require.Error(t, s.command.Wait())
	assert.True(t, s.echoes())
}

func TestCtrlDTypedAheadLeaves(t *testing.T) {
	s := onTerminal(t, "chat", llama, "--json", "--max-tokens", "2")
	s.enter("Hi\r\x04", `(?s)prompt_ids.*\x1b\[\?2004l`)
	require.NoError(t, s.command.Wait())
}
