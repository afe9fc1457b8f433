package engine

import "github.com/weft/weft/internal/device"

// MaxDrafts is the most that a job can have in a step.
const MaxDrafts = 16

// Rewind is the [layers.CacheConfig.Rewind] of an engine's cache. It covers a step's drafts, and
// the end of a prompt that a chat's next turn words otherwise.
const Rewind = device.PageTokens

// speculation is a job's guesses at its next tokens, which one step checks together. A draft is
// accepted if it is the very token that is drawn in its place, so none changes the result.
type speculation struct {
	drafts []int // in the step being planned or carried out
	wanted int   // how many that step has room for

	width  int  // how many are worth checking, beyond the fewest
	misses int  // steps in a row in which none was accepted
	pause  int  // steps until the next try
	asked  *Job // of a draft model, until it ends
}

const fewestDrafts, longestPause = 2, 64

// learn doubles the drafts after they were all accepted, and otherwise tries one more than were.
func (s *speculation) learn(accepted int) {
	if accepted == 0 {
		s.miss()
	} else if s.misses = 0; accepted == len(s.drafts) {
		s.width = min(2*s.width+fewestDrafts, MaxDrafts)
	} else {
		s.width = accepted + 1 - fewestDrafts
	}
}

// miss waits ever longer after the first, so that drafts that are never accepted cost little.
func (s *speculation) miss() {
	pauses := [...]int{0, 4, 16, longestPause}
	s.width, s.pause, s.misses = 0, pauses[s.misses], min(s.misses+1, len(pauses)-1)
}

// spareRows is about how many rows a step takes before its arithmetic, and no longer the
// reading of the weights, sets its pace. Drafts get those that decoding leaves.
func spareRows(accelerator bool) int {
	if accelerator {
		return 128
	}
	return MaxDrafts + 1
}

// speculate gives drafts to the jobs that decode, oldest first.
func (s *Scheduler) speculate() {
	if s.config.Drafts == 0 {
		return
	}
	rows := spareRows(s.config.Accelerator)
	for _, j := range s.running {
		if j.decodes() {
			rows--
		}
	}
	for _, j := range s.running {
		if j.wanted = 0; j.pause > 0 {
			j.pause--
			continue
		} else if !j.decodes() {
			continue
		}
		j.wanted = max(min(fewestDrafts+j.width, s.config.Drafts, rows, j.longest()-len(j.ids)), 0)
		for j.wanted > 0 && s.promptOf(j, len(j.ids)+j.wanted) != j.prompt {
			j.wanted-- // as the sequence would have to be read again
		}
		if j.wanted > 0 && s.config.PromptLookup {
			j.drafts = j.admit(lookUp(j.ids, j.wanted))
		}
		if len(j.drafts) > 0 || s.drafter == nil {
			j.wanted = 0
		}
		rows -= j.wanted + len(j.drafts)
	}
	if s.drafter != nil {
		s.drafter.propose(s.running)
	}
}

// A lookup needs so many of the last ids to have come before, and looks no further back than the most.
const leastMatch, mostMatch = 3, 32

// lookUp is up to so many of the ids that followed the longest earlier match of the last ones.
func lookUp(ids []int, most int) []int {
	longest, next := leastMatch-1, len(ids)
	for end := leastMatch; end < len(ids) && longest < mostMatch; end++ {
		n := 0
		for n < min(end, mostMatch) && ids[end-1-n] == ids[len(ids)-1-n] {
			n++
		}
		if n > longest {
			longest, next = n, end
		}
	}
	end := min(next+most, len(ids))
	return ids[next:end:end]
}

// accept gives a job the tokens that were drawn for it, as far as its drafts were right,
// and cuts the rest of those from its sequence.
func (s *Scheduler) accept(j *Job, drawn []Drawn) error {
	accepted := 0
	for i, d := range drawn {
		if err := j.accept(d, s.config.NotFinite); err != nil {
			return err
		}
		s.counts.GeneratedTokens++
		if j.Finish != "" || i == len(j.drafts) || j.drafts[i] != j.ids[len(j.ids)-1] {
			break
		}
		accepted++
	}
	if len(j.drafts) > 0 {
		s.counts.Drafted += len(j.drafts)
		s.counts.Accepted += accepted
		j.learn(accepted)
		j.drafts = nil
		s.pages.cut(j.sequence, len(j.ids)-1)
	}
	return nil
}
