package models

import (
	"crypto/sha256"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weft/weft/internal/reply"
	"github.com/weft/weft/tokenizer"
)

// The limits of a request's stop strings and tools.
const (
	MaxStops         = 64
	MaxStopBytes     = 256
	MaxTools         = 1024
	maxToolNameBytes = 256
)

func (r *Request) checkStops() error {
	if len(r.Stop) > MaxStops {
		return badField("Stop", "there are %d stop strings, and the limit is %d", len(r.Stop), MaxStops)
	}
	for i, stop := range r.Stop {
		if stop == "" || len(stop) > MaxStopBytes || !utf8.ValidString(stop) {
			return badField("Stop", "stop string %d must be from 1 to %d bytes of UTF-8", i+1, MaxStopBytes)
		}
	}
	return nil
}

func (r *Request) checkTools() error {
	if len(r.Tools) > MaxTools {
		return badField("Tools", "there are %d tools, and the limit is %d", len(r.Tools), MaxTools)
	}
	// Most formats write a name bare, between tags.
	unfit := func(c rune) bool { return c == ' ' || !unicode.IsPrint(c) || strings.ContainsRune("<>[]{}\"\\`", c) }
	for i, tool := range r.Tools {
		if tool.Name == "" || len(tool.Name) > maxToolNameBytes || strings.ContainsFunc(tool.Name, unfit) {
			return badField("Tools", "the name of tool %d must have 1 to %d bytes, without spaces, quotes, backslashes or brackets", i+1, maxToolNameBytes)
		}
	}
	switch choice := r.ToolChoice; {
	case choice.Mode < ToolsAuto || choice.Mode > ToolsRequired:
		return badField("ToolChoice", "there is no tool mode %d", choice.Mode)
	case choice.Mode == ToolsRequired && len(r.Tools) == 0:
		return badField("ToolChoice", "a tool call is required, but the request has no tools")
	case choice.Name == "":
	case choice.Mode == ToolsNone:
		return badField("ToolChoice", "the tool choice both names a tool and allows none")
	case !slices.ContainsFunc(r.Tools, func(t tokenizer.Tool) bool { return t.Name == choice.Name }):
		return badField("ToolChoice", "the chosen tool %.64q is not one of the request's tools", choice.Name)
	}
	return nil
}

// replyFormat tells how the model marks its reasoning and calls, and whether the prompt
// has left its reasoning open.
func replyFormat(t *tokenizer.Tokenizer, r *Request, prompt []int) (f *reply.Format, thinking bool) {
	f = reply.Detect(t.ChatTemplate(tokenizer.ChatOptions{Tools: r.Tools}), func(text string) bool {
		ids, err := t.Encode(text, tokenizer.EncodeOptions{Bare: true})
		return err == nil && slices.ContainsFunc(ids, func(id int) bool { return t.IsControl(id) && string(t.Bytes(id)) == text })
	})
	const enough = 32 // for a tag and a line break, at a byte to a token
	var end []byte
	for _, id := range prompt[max(0, len(prompt)-enough):] {
		end = append(end, t.Bytes(id)...)
	}
	return f, f.Thinking(string(end))
}

// A detokenizer turns a continuation's ids into its text, up to any stop string.
type detokenizer struct {
	tokenizer *tokenizer.Tokenizer
	decoder   *tokenizer.Stream
	stopper   reply.Stopper
	format    *reply.Format // nil unless the reply is parsed
}

func newDetokenizer(t *tokenizer.Tokenizer, r *Request, prompt []int, format *reply.Format) *detokenizer {
	d := &detokenizer{t, t.NewStream(), reply.Stopper{Stops: slices.Clone(r.Stop)}, format}
	if !r.chats(t) {
		// Some decoders drop the space before a text's first word.
		for _, id := range prompt {
			d.decoder.Add(id)
		}
	}
	return d
}

// add returns the text that id releases, and after it any special token that is one of
// the format's tags. A special token also stops the text if a stop string spells just it.
func (d *detokenizer) add(id int) (text, tag string, stopped bool) {
	if t := d.tokenizer; t.IsControl(id) && t.Decode([]int{id}) == "" {
		spelling := string(t.Bytes(id))
		if slices.Contains(d.stopper.Stops, spelling) {
			text, _ = d.flush()
			return text, "", true
		}
		if d.format != nil && d.format.IsTag(spelling) {
			if text, stopped = d.flush(); !stopped {
				tag = spelling
			}
			return text, tag, stopped
		}
	}
	text, stopped = d.stopper.Add(d.decoder.Add(id))
	return text, "", stopped
}

func (d *detokenizer) flush() (text string, stopped bool) {
	text, stopped = d.stopper.Add(d.decoder.Flush())
	return text + d.stopper.Flush(), stopped
}

// callID is nine letters and digits, as Mistral's templates demand. It follows from the
// tokens so far, so that it is new to its chat and a repeated request repeats it.
func callID(prompt, generated []int, index int) string {
	hash := sha256.Sum256(fmt.Append(nil, prompt, generated, index))
	digits := new(big.Int).SetBytes(hash[:]).Text(62)
	return digits[len(digits)-9:]
}
