package main

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// An editor reads messages from a terminal in raw mode. The line editors in x/term and
// liner cannot serve: one takes every character to be one column wide, and the other
// sends each line of a paste at once.
type editor struct {
	in      *bufio.Reader
	out     io.Writer
	size    func() (columns, rows int)
	history []string

	before, after string // the cursor
	row           int    // of the cursor, among the rows that are drawn
}

const (
	chatPrompt     = "> "
	continuePrompt = "  "
	pasteStart     = "\x1b[200~"
	pasteEnd       = "\x1b[201~"
	ctrlD          = '\x04'
)

// read returns io.EOF at Ctrl-D on an empty line.
func (e *editor) read() (string, error) {
	drafts := append(slices.Clone(e.history), "")
	shown := len(e.history)
	recall := func(i int) {
		if i >= 0 && i < len(drafts) {
			drafts[shown] = e.before + e.after
			shown, e.before, e.after = i, drafts[i], ""
		}
	}
	for {
		if e.in.Buffered() == 0 {
			e.draw(false)
		}
		key, err := e.key()
		if err != nil {
			return "", err
		}
		switch key {
		case "\r", "\n":
			if text, ok := strings.CutSuffix(e.before, `\`); ok && e.after == "" {
				e.before = text + "\n"
				continue
			}
			text := e.finish()
			if strings.TrimSpace(text) != "" && (len(e.history) == 0 || e.history[len(e.history)-1] != text) {
				e.history = append(e.history, text)
			}
			return text, nil
		case "\x03": // Ctrl-C
			if e.finish() == "" {
				fmt.Fprint(e.out, "Ctrl-D leaves.\r\n")
			}
			return "", nil
		case "\x1b[A", "\x1bOA", "\x10":
			recall(shown - 1)
		case "\x1b[B", "\x1bOB", "\x0e":
			recall(shown + 1)
		case pasteStart:
			if err := e.paste(); err != nil {
				return "", err
			}
		default:
			if key == string(ctrlD) && e.before+e.after == "" {
				e.finish()
				return "", io.EOF
			}
			e.edit(key)
		}
	}
}

// key returns a character or an escape sequence.
func (e *editor) key() (key string, err error) {
	for {
		c, _, err := e.in.ReadRune()
		if err != nil {
			return "", err
		}
		if c == '\x1b' {
			key = "" // Escape alone does nothing
		}
		key += string(c)
		switch {
		case key == "\x1b", key == "\x1b[", key == "\x1bO":
		case strings.HasPrefix(key, "\x1b[") && ' ' <= c && c < '@': // a parameter
		default:
			return key, nil
		}
	}
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (e *editor) paste() error {
	var text strings.Builder
	for !strings.HasSuffix(text.String(), pasteEnd) {
		more, err := e.in.ReadString('~')
		if text.WriteString(more); err != nil {
			return err
		}
	}
	e.before += printable(lineBreaks.Replace(strings.TrimSuffix(text.String(), pasteEnd)))
	return nil
}

// printable drops what a terminal would obey and not show.
func printable(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\n' && c != '\t' {
			return -1
		}
		return c
	}, text)
}

func (e *editor) edit(key string) {
	text, at := e.before+e.after, len(e.before)
	next, _, _, _ := uniseg.FirstGraphemeClusterInString(e.after, -1)
	left, right := lastCharacter(e.before), at+len(next)
	wordLeft := len(strings.TrimRightFunc(strings.TrimRightFunc(e.before, unicode.IsSpace), inWord))
	wordRight := len(text) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(e.after, unicode.IsSpace), inWord))
	move := func(to int) { e.before, e.after = text[:to], text[to:] }
	erase := func(from, to int) { e.before, e.after = text[:from], text[to:] }
	switch key {
	case "\x1b[D", "\x1bOD", "\x02":
		move(left)
	case "\x1b[C", "\x1bOC", "\x06":
		move(right)
	case "\x1b[1;5D", "\x1b[1;3D", "\x1bb":
		move(wordLeft)
	case "\x1b[1;5C", "\x1b[1;3C", "\x1bf":
		move(wordRight)
	case "\x1b[H", "\x1bOH", "\x1b[1~", "\x01":
		move(0)
	case "\x1b[F", "\x1bOF", "\x1b[4~", "\x05":
		move(len(text))
	case "\x7f", "\b":
		erase(left, at)
	case "\x1b[3~", string(ctrlD):
		erase(at, right)
	case "\x17", "\x1b\x7f": // Ctrl-W
		erase(wordLeft, at)
	case "\x15": // Ctrl-U
		erase(0, at)
	case "\x0b": // Ctrl-K
		erase(at, len(text))
	case "\x0c": // Ctrl-L
		fmt.Fprint(e.out, "\x1b[H\x1b[2J")
		e.row = 0
	case "\x1b\r": // Alt-Enter
		e.before += "\n"
	default:
		if key[0] != '\x1b' {
			e.before += printable(key)
		}
	}
}

func inWord(c rune) bool { return !unicode.IsSpace(c) }

// lastCharacter returns where the last grapheme cluster starts.
func lastCharacter(text string) (start int) {
	line := strings.LastIndexByte(text[:max(0, len(text)-1)], '\n') + 1
	for g := uniseg.NewGraphemes(text[line:]); g.Next(); {
		start, _ = g.Positions()
	}
	return line + start
}

// finish leaves the whole text on the screen, and starts anew below it.
func (e *editor) finish() string {
	text := e.before + e.after
	e.before, e.after = text, ""
	e.draw(true)
	fmt.Fprint(e.out, "\r\n")
	e.before, e.row = "", 0
	return text
}

// draw breaks the rows itself, so that it knows where the cursor is. Unless it is to draw
// all of them, it draws what fits on the screen, above which the cursor cannot go.
func (e *editor) draw(all bool) {
	columns, height := e.size()
	rows, width, cursorRow, cursorColumn := []string{chatPrompt}, len(chatPrompt), 0, len(chatPrompt)
	for g := uniseg.NewGraphemes(e.before + e.after); g.Next(); {
		shown := strings.ReplaceAll(g.Str(), "\t", "    ")
		if shown == "\n" || width+uniseg.StringWidth(shown) >= columns {
			rows, width = append(rows, continuePrompt), len(continuePrompt)
		}
		if shown != "\n" {
			rows[len(rows)-1] += shown
			width += uniseg.StringWidth(shown)
		}
		if _, end := g.Positions(); end <= len(e.before) {
			cursorRow, cursorColumn = len(rows)-1, width
		}
	}
	if !all && len(rows) > height {
		first := max(0, cursorRow-height+1)
		rows, cursorRow = rows[first:first+height], cursorRow-first
	}
	fmt.Fprintf(e.out, "%s\r\x1b[J%s%s\x1b[%dG", up(e.row), strings.Join(rows, "\r\n"), up(len(rows)-1-cursorRow), cursorColumn+1)
	e.row = cursorRow
}

func up(rows int) string {
	if rows == 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%dA", rows)
}
