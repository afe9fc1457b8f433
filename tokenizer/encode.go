package tokenizer

import (
	"fmt"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

// EncodeOptions adjusts [Tokenizer.Encode].
type EncodeOptions struct {
	// Bare leaves out the begin and end tokens that the tokenizer would add.
	Bare bool
}

// A piece is a stretch of the text on its way through the pipeline.
type piece struct {
	text     string
	first    bool      // it starts the whole text
	deadline time.Time // for the regular expressions of this call
}

func (p piece) slice(start, end int) piece {
	return piece{p.text[start:end], p.first && start == 0, p.deadline}
}

func wholeText(text string) piece {
	return piece{text, true, time.Now().Add(patternTime + time.Duration(len(text))*patternTimePerByte)}
}

// Encode returns the ids of text, which must be UTF-8. A special token spelled
// out in the text becomes its id, as in transformers. Nothing is truncated or
// padded.
func (t *Tokenizer) Encode(text string, opt EncodeOptions) ([]int, error) {
	if len(text) > maxTextBytes {
		return nil, fmt.Errorf("the text has %d bytes and the limit is %d; encode it in parts", len(text), maxTextBytes)
	}
	if !utf8.ValidString(text) {
		_, valid, _ := transform.String(encoding.UTF8Validator, text)
		return nil, fmt.Errorf("the text is not UTF-8 at byte %d; convert it to UTF-8", valid)
	}
	return t.encode(wholeText(text), opt)
}

func (t *Tokenizer) encode(whole piece, opt EncodeOptions) ([]int, error) {
	ids := make([]int, 0, len(whole.text)/4+len(t.begin)+len(t.end))
	if !opt.Bare {
		ids = append(ids, t.begin...)
	}
	work := merger{bpe: t.model}
	token := func(id int) { ids = append(ids, id) }
	words := t.splitter.into(func(word piece) (err error) {
		ids, err = work.appendWord(ids, word.text)
		return err
	})
	err := t.added.raw.split(whole, token, func(p piece) error {
		p, err := t.normalizer.apply(p)
		if err != nil {
			return err
		}
		return t.added.normalized.split(p, token, words)
	})
	if err != nil {
		return nil, err
	}
	if !opt.Bare {
		ids = append(ids, t.end...)
	}
	return ids, nil
}
