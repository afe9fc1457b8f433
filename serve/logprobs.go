package serve

import (
	"fmt"
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

// checkLogProbs bounds a reply by the number of tokens that could be in it.
func (g *settings) checkLogProbs(tokens int) error {
	if r := g.request; r.LogProbs && tokens*(1+r.TopLogProbs) > maxLogProbs {
		return invalid("logprobs", "could number %d in this reply, and the limit is %d: lower max_tokens, n or the alternatives", tokens*(1+r.TopLogProbs), maxLogProbs)
	}
	return nil
}

// mostTokens is the length that a continuation could reach.
func (s *Server) mostTokens(r *models.Request) int {
	if r.MaxTokens > 0 {
		return min(r.MaxTokens, s.model.Context())
	}
	return s.model.Context()
}

// spell names a token so that no two differ only in what JSON cannot carry. The tokenizer may be nil.
func spell(t *tokenizer.Tokenizer, id int) (name string, bytes []byte) {
	if t != nil {
		bytes = t.Bytes(id)
	}
	switch {
	case len(bytes) == 0:
		return fmt.Sprint("token_id:", id), nil
	case utf8.Valid(bytes):
		return string(bytes), bytes
	}
	name = "bytes:"
	for _, b := range bytes {
		name += fmt.Sprintf(`\x%02x`, b)
	}
	return name, bytes
}

// finite is OpenAI's figure for the impossible, since JSON has no infinity.
func finite(logProb float32) float32 { return max(logProb, -9999) }

type chatLogProbs struct {
	Content []chatLogProb `json:"content"`
}

type chatLogProb struct {
	Token   string        `json:"token"`
	LogProb float32       `json:"logprob"`
	Bytes   []int         `json:"bytes"`
	Top     []chatLogProb `json:"top_logprobs,omitzero"`
}

func chatLogProbsOf(t *tokenizer.Tokenizer, p part) *chatLogProbs {
	if len(p.likelihoods) == 0 {
		return nil
	}
	entry := func(id int, logProb float32) (e chatLogProb) {
		name, bytes := spell(t, id)
		for _, b := range bytes {
			e.Bytes = append(e.Bytes, int(b))
		}
		e.Token, e.LogProb = name, finite(logProb)
		return e
	}
	all := make([]chatLogProb, len(p.ids))
	for i, l := range p.likelihoods {
		all[i] = entry(p.ids[i], l.LogProb)
		all[i].Top = make([]chatLogProb, len(l.Top))
		for j, c := range l.Top {
			all[i].Top[j] = entry(c.ID, c.LogProb)
		}
	}
	return &chatLogProbs{all}
}

type completionLogProbs struct {
	Tokens   []string             `json:"tokens"`
	LogProbs []*float32           `json:"token_logprobs"`
	Top      []map[string]float32 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"`
}

// A cursor follows the tokens of one completion through its text.
type cursor struct {
	tokenizer *tokenizer.Tokenizer
	offset    int // in characters
	owed      int // bytes that the last of them still lacks
	// echo is what is left of an echoed prompt, in which a token may have no text: a begin
	// token, or the space that starts the first word.
	echo   string
	echoed int // its tokens that are still to come
}

func (c *cursor) advance(id int, bytes []byte) {
	text := string(bytes)
	if c.echoed > 0 {
		if !strings.HasPrefix(c.echo, text) {
			text = strings.TrimPrefix(text, " ")
		}
		if c.echoed--; c.echoed == 0 {
			text = c.echo
		} else if !strings.HasPrefix(c.echo, text) {
			text = ""
		}
		c.echo = c.echo[len(text):]
	} else if c.tokenizer != nil && c.tokenizer.Decode([]int{id}) == "" && text != " " {
		text = "" // a special token
	}
	for i := range len(text) {
		if !utf8.RuneStart(text[i]) && c.owed > 0 {
			c.owed--
		} else { // a stray byte becomes a character too
			c.offset, c.owed = c.offset+1, bits.LeadingZeros8(^text[i])-1
		}
	}
}

func (c *cursor) logProbs(p part) *completionLogProbs {
	if len(p.likelihoods) == 0 {
		return nil
	}
	all := new(completionLogProbs)
	for i, l := range p.likelihoods {
		name, bytes := spell(c.tokenizer, p.ids[i])
		var logProb *float32
		var top map[string]float32
		if l != nil {
			logProb, top = new(finite(l.LogProb)), map[string]float32{name: finite(l.LogProb)}
			for _, other := range l.Top {
				name, _ := spell(c.tokenizer, other.ID)
				if _, taken := top[name]; !taken {
					top[name] = finite(other.LogProb)
				}
			}
		}
		all.Tokens, all.LogProbs, all.Top, all.Offsets = append(all.Tokens, name), append(all.LogProbs, logProb), append(all.Top, top), append(all.Offsets, c.offset)
		c.advance(p.ids[i], bytes)
	}
	return all
}
