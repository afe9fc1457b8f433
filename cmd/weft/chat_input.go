package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weft/weft/internal/process"
)

// A chatInput is where the user's messages come from.
type chatInput struct {
	// start prepares for read, and returns what undoes that. The two are apart because
	// nothing can interrupt a read, and the terminal must be restored all the same.
	start func() (undo func(), err error)
	read  func() (string, error)
	// attended says that a person is typing.
	attended bool
}

func newChatInput(stdin io.Reader, stderr io.Writer) chatInput {
	keys, _ := stdin.(*os.File)
	typed := keys != nil && isTerminal(keys)
	if typed && isTerminal(stderr) && os.Getenv("TERM") != "dumb" {
		return editedInput(keys, stderr.(*os.File))
	}
	// Under a launcher a terminal arrives as a pipe, and edits each line itself.
	job, _ := process.Current()
	attended := typed || job != nil && isTerminal(stderr)
	lines := bufio.NewScanner(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxInputBytes)
	return chatInput{
		start: func() (func(), error) {
			if attended {
				fmt.Fprint(stderr, chatPrompt)
			}
			return func() {}, nil
		},
		read:     func() (string, error) { return readLines(lines) },
		attended: attended,
	}
}

// readLines returns one line, and the next too if it ends in a backslash.
func readLines(lines *bufio.Scanner) (string, error) {
	var text strings.Builder
	for lines.Scan() {
		line, more := strings.CutSuffix(lines.Text(), `\`)
		if text.WriteString(line); !more {
			return text.String(), nil
		}
		if text.WriteByte('\n'); text.Len() > maxInputBytes {
			return "", errLongMessage
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return "", errLongMessage
	case err != nil:
		return "", fmt.Errorf("reading standard input: %w", err)
	case text.Len() == 0:
		return "", io.EOF
	}
	return text.String(), nil
}

var errLongMessage = errors.New("a message is longer than 64 MiB, the limit")

func editedInput(keys, screen *os.File) chatInput {
	raw := &rawKeys{File: keys}
	e := &editor{in: bufio.NewReader(raw), out: screen, size: func() (int, int) {
		if columns, rows, err := term.GetSize(int(screen.Fd())); err == nil && columns > 0 && rows > 0 {
			return columns, rows
		}
		return 80, 24
	}}
	start := func() (func(), error) {
		state, err := term.MakeRaw(int(keys.Fd()))
		if err != nil {
			return nil, err
		}
		raw.since = time.Now()
		fmt.Fprint(screen, "\x1b[?2004h") // a paste then comes between pasteStart and pasteEnd
		return func() {
			fmt.Fprint(screen, "\x1b[?2004l")
			_ = term.Restore(int(keys.Fd()), state) // it fails only if the terminal has gone
		}, nil
	}
	return chatInput{start, e.read, true}
}

// rawKeys is a terminal that has just become raw. Linux then gives a Ctrl-D that was typed
// ahead as a zero byte, which later is Ctrl-Space.
type rawKeys struct {
	*os.File
	since time.Time
}

func (k *rawKeys) Read(p []byte) (int, error) {
	n, err := k.File.Read(p)
	if time.Since(k.since) < 500*time.Millisecond {
		copy(p, bytes.ReplaceAll(p[:n], []byte{0}, []byte{ctrlD}))
	}
	return n, err
}
