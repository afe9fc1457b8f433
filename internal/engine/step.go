package engine

import (
	"encoding/binary"

	"github.com/weft/weft/internal/embedding"
)

// A Step is all that the ranks need to know to do one pass of the model.
type Step struct {
	Edits  []Edit // in order, before the feeds
	Feeds  []Feed
	Draws  []Draw // one for each output of the feeds, in order
	Decode bool   // every feed is one generated token
	Draft  bool   // it is for the draft model

	// Expand, in place of those, is the tokens that the cache is to have if there is the memory.
	Expand int

	// Texts, in place of those, are read whole and with no cache.
	Texts []embedding.Text
	// Only rank 0 has their recipe. It leaves their rows, or the reason why there are none.
	recipe  *embedding.Recipe
	rows    [][]float32
	refusal error
}

// An Edit cuts a sequence back to a length, or frees it if that is 0. With From, it
// starts the sequence as a fork of that one.
type Edit struct{ Serial, From, Length int }

// A Feed adds tokens to a sequence, which it starts if Past is 0.
type Feed struct {
	Serial  int
	Past    int // tokens that the sequence has
	Prompt  int // the length of its prompt
	Adapter int
	IDs     []int
	Outputs int // how many of the last ids are drawn from
}

// encode is what the other processes need of a step: each list's length and
// then its items, as varints.
func (s *Step) encode() (data []byte) {
	put := func(values ...int) {
		for _, v := range values {
			data = binary.AppendUvarint(data, uint64(v))
		}
	}
	flag := func(set bool) int {
		if set {
			return 1
		}
		return 0
	}
	put(flag(s.Decode), flag(s.Draft), s.Expand, len(s.Edits))
	for _, e := range s.Edits {
		put(e.Serial, e.From, e.Length)
	}
	put(len(s.Feeds))
	for _, f := range s.Feeds {
		put(f.Serial, f.Past, f.Prompt, f.Adapter, f.Outputs, len(f.IDs))
		put(f.IDs...)
	}
	put(len(s.Texts))
	for _, text := range s.Texts {
		put(len(text.IDs))
		put(text.IDs...)
	}
	return appendDraws(data, s.Draws)
}

func decodeStep(data []byte) Step {
	next := func() int {
		v, n := binary.Uvarint(data)
		data = data[n:]
		return int(v)
	}
	list := func() []int {
		values := make([]int, next())
		for i := range values {
			values[i] = next()
		}
		return values
	}
	s := Step{Decode: next() == 1, Draft: next() == 1, Expand: next()}
	for range next() {
		s.Edits = append(s.Edits, Edit{next(), next(), next()})
	}
	for range next() {
		s.Feeds = append(s.Feeds, Feed{Serial: next(), Past: next(), Prompt: next(), Adapter: next(), Outputs: next(), IDs: list()})
	}
	for range next() {
		s.Texts = append(s.Texts, embedding.Text{IDs: list()})
	}
	s.Draws = decodeDraws(data)
	return s
}
