package tokenizer

import (
	"errors"
	"strings"
)

// A normalizer rewrites the text before it is split, one step after another.
type normalizer []func(p piece) (string, error)

var errGrows = errors.New("the normalizer in tokenizer.json makes the text more than 16 times as long, or longer than 256 MiB")

// grownLimit is how long a text may become.
func grownLimit(text string) int { return min(16*len(text)+maxStringBytes, maxNormalizedBytes) }

func newNormalizer(root *step) (normalizer, error) {
	steps, err := flatten("normalizer", root, func(s *step) []step { return s.Normalizers })
	if err != nil {
		return nil, err
	}
	var n normalizer
	for _, s := range steps {
		switch s.Type {
		case "NFC":
			n = append(n, func(p piece) (string, error) { return nfc(p.text), nil })
		case "Prepend":
			n = append(n, func(p piece) (string, error) { return s.Prepend + p.text, nil })
		case "Replace":
			find, err := s.Pattern.compile()
			if err != nil {
				return nil, err
			}
			n = append(n, func(p piece) (string, error) { return replace(p, find, s.Content) })
		default:
			return nil, unsupported("normalizer", s.Type, "NFC, Prepend, Replace and Sequence")
		}
	}
	return n, nil
}

func (n normalizer) apply(p piece) (_ piece, err error) {
	limit := grownLimit(p.text)
	for _, normalize := range n {
		if p.text == "" {
			break
		}
		if p.text, err = normalize(p); err != nil {
			return p, err
		}
		if len(p.text) > limit {
			return p, errGrows
		}
	}
	return p, nil
}

func replace(p piece, find pattern, with string) (string, error) {
	var b strings.Builder
	b.Grow(len(p.text))
	done := 0
	err := find(p, func(start, end int) error {
		if b.Len() > grownLimit(p.text) {
			return errGrows
		}
		b.WriteString(p.text[done:start])
		b.WriteString(with)
		done = end
		return nil
	})
	b.WriteString(p.text[done:])
	return b.String(), err
}
