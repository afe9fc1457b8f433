package engine

// Scoring is what a job that generates nothing reads from its prompt.
type Scoring struct {
	// Logits receives the prompt's, or else LogProbs those of its ids after the first.
	Logits, LogProbs []float32
	Vocabulary       int // for either
	// Likeliest, if not nil, receives so many Alternatives beside each of LogProbs.
	Likeliest    [][]Candidate
	Alternatives int
}

// fewLogits is a number of them, 16 MiB, that is never worth cutting up.
const fewLogits = 4 << 20

// scoredLogits is how many a step holds for its log-probabilities: enough rows of a large
// vocabulary to keep the device busy.
func scoredLogits(accelerator bool) int {
	if accelerator {
		return 64 << 20
	}
	return 8 << 20
}

// score appends a draw for each of some tokens of the prompt, or for as many as the step has
// room for beside its earlier draws, which may be none. It returns how many.
func (j *Job) score(to []Draw, start, count int, accelerator bool) ([]Draw, int) {
	width := max(j.Vocabulary, 1)
	if j.Logits != nil {
		// The ranks hold copies of a step's logits, so it has a small share of many.
		count = min(count, max(len(j.Prompt)/32, fewLogits/width, 1))
		for at := start; at < start+count; at++ {
			to = append(to, Draw{WantsLogits: true, Logits: j.Logits[at*width:][:width]})
		}
		return to, count
	}
	rows := max(scoredLogits(accelerator)/width, 1)
	for _, d := range to {
		if d.scored != nil {
			rows--
		}
	}
	count = min(count, rows)
	for at := start; at < start+count; at++ {
		d := Draw{scored: j} // the last has no target, but takes a row
		if at < len(j.LogProbs) {
			d = Draw{Measures: true, Top: j.Alternatives, scored: j, place: at, given: true, target: j.Prompt[at+1]}
		}
		to = append(to, d)
	}
	return to, count
}
