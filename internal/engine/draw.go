package engine

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/grammar"
)

// Choice is how a job's tokens are chosen, and which of them is the last. The order of what is
// done to the logits is that of the fields.
type Choice struct {
	// Measures gives each token a Likelihood, with TopLogProbs alternatives.
	Measures    bool
	TopLogProbs int

	Bias                []uint64 // from [Offsets]
	Repetition          float64  // 0 is none
	Presence, Frequency float64
	Grammar             grammar.State // before the first token. It holds after the hook too.
	Hook                func(ids []int, logits []float32)

	Temperature float64
	TopK        int
	TopP, MinP  float64
	Seed        uint64
	Sample      int // which of a prompt's samples it is

	EndIDs, StopIDs []int
	// Stops, if set, is given each token that is none of those, just before it is sent,
	// and says whether it is the last. It runs on the scheduler's goroutine.
	Stops func(id int) bool
}

// Token is a generated id. The last says why it is the last.
type Token struct {
	ID         int
	Finish     Finish
	Likelihood *Likelihood // if it was asked for
}

// Finish is why generation ended.
type Finish string

// The ways to finish.
const (
	EOS    Finish = "eos"
	Length Finish = "length"
	Stop   Finish = "stop"
)

// Likelihood is a token's log-probability, and the likeliest tokens in its place.
type Likelihood struct {
	LogProb float32
	Top     []Candidate
}

// Candidate is a token and its log-probability.
type Candidate struct {
	ID      int
	LogProb float32
}

// ErrNotFinite is logits from which nothing can be drawn.
var ErrNotFinite = errors.New("NaN or infinite")

// NotFinite is the error for the logits that follow so many tokens.
func NotFinite(tokens int, cause string) error {
	return fmt.Errorf("the logits after %d tokens are %w: %s", tokens, ErrNotFinite, cause)
}

// needsTokens reports whether its draws depend on which tokens came before, and not only
// on how many.
func (j *Job) needsTokens() bool {
	return j.penalizesRepeats() || j.penalizesCounts() || j.constrained() || j.Hook != nil
}

// admit cuts drafts to those that could be accepted and then followed by another token.
func (j *Job) admit(drafts []int) []int {
	if j.Hook != nil {
		return nil // It may keep state, so it sees only tokens that are final.
	}
	drafts = drafts[:min(len(drafts), j.Limit-(len(j.ids)-len(j.Prompt))-1)]
	j.catchUp()
	state, allowed := j.chooser.state, true
	for i, id := range drafts {
		if j.constrained() {
			state, allowed = state.Next(id)
		}
		if !allowed || slices.Contains(j.EndIDs, id) || slices.Contains(j.StopIDs, id) {
			return drafts[:i]
		}
	}
	return drafts
}

// draws appends those of the last outputs of its ids followed by some assumed ones, which
// are drafts that it admits or, unless it needs its tokens, any placeholders. It changes
// nothing that a later draw depends on. If it needs its tokens, the draws are good until
// the next call of draws or admit.
func (j *Job) draws(to []Draw, assumed []int, outputs int) []Draw {
	j.catchUp()
	for at := len(assumed) + 1 - outputs; at <= len(assumed); at++ {
		d := Draw{Sampling: j.sampling(len(j.ids) + at), edits: j.edits(assumed[:at]), Measures: j.Measures, Top: j.TopLogProbs}
		if j.Hook != nil {
			d.hooked, d.hook = true, j.callHook
		}
		to = append(to, d)
	}
	return to
}

// sampling is how the token at a position is drawn. The noise depends on the seed, the sample
// and the position alone, so neither its neighbours, pre-emption nor drafts can change it.
func (j *Job) sampling(position int) device.Sampling {
	if j.Temperature == 0 {
		return greedy
	}
	s := device.Sampling{
		Seed: device.NoiseBits(device.NoiseBits(j.Seed, 1), position), MinP: j.MinP,
		Temperature: float32(min(max(j.Temperature, 1e-30), 1e30)), TopK: int32(min(j.TopK, math.MaxInt32)), TopP: j.TopP,
	}
	if j.Sample > 0 {
		s.Seed = device.NoiseBits(s.Seed^0x5851f42d4c957f2d, j.Sample)
	}
	if s.TopP == 0 {
		s.TopP = 1
	}
	return s
}

var greedy = device.Sampling{TopP: 1}

// accept sends the next token, and sets Finish if it is the last. An error ends the job.
func (j *Job) accept(d Drawn, notFinite string) error {
	switch {
	case d.err != nil:
		return d.err
	case d.Likelihood != nil && math.IsNaN(float64(d.Likelihood.LogProb)):
		return NotFinite(len(j.ids), notFinite)
	case math.IsInf(float64(d.Value()), -1) && (len(j.Bias) > 0 || j.Hook != nil):
		return NotFinite(len(j.ids), "the request's bias or hook forbids every token that could follow")
	case !d.Finite() && j.Hook != nil:
		return NotFinite(len(j.ids), "the request's hook may have made them so, or else "+notFinite)
	case !d.Finite():
		return NotFinite(len(j.ids), notFinite)
	}
	id := d.ID()
	j.ids = append(j.ids, id)
	switch {
	case slices.Contains(j.EndIDs, id):
		j.Finish = EOS
	case slices.Contains(j.StopIDs, id), j.Stops != nil && j.Stops(id):
		j.Finish = Stop
	case len(j.ids)-len(j.Prompt) == j.Limit:
		j.Finish = Length
	}
	j.send(Token{id, j.Finish, d.Likelihood})
	return nil
}
