package tokenizer

import "strings"

// Bytes returns what id adds to the middle of a text, which may be part of a
// character. A special token, which [Tokenizer.Decode] leaves out, gives its
// spelling, and an id that has no token gives nil.
func (t *Tokenizer) Bytes(id int) []byte {
	if added, ok := t.added.byID[id]; ok && added.Special {
		return []byte(added.Content)
	}
	token, d := t.visible(id), &t.decoder
	switch {
	case token == "":
		return nil
	case d.wordPiece != nil:
		token = d.wordPiece.joinWordPiece(token, true)
	case d.spaced:
		token = " " + token
	case d.from != "":
		token = strings.ReplaceAll(token, d.from, d.to)
	}
	if d.byteLevel {
		return appendFromByteAlphabet(nil, token)
	}
	if b, ok := fallbackByte(token); ok && d.byteFallback {
		return []byte{b}
	}
	return []byte(token)
}

// IsControl reports whether id is a special token, or a marker such as
// <tool_call>: one that a chat's template can make and its messages cannot.
func (t *Tokenizer) IsControl(id int) bool {
	added, ok := t.added.byID[id]
	return ok && added.control
}
