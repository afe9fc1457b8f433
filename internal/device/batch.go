package device

// Batch says whose tokens the rows of attention's arrays are. Its arrays are int32
// and may change between replays, within the bounds given here.
//
// The rows form runs, each of consecutive positions of one sequence, and no
// sequence has two runs. A run of one row with a negative sequence is padding:
// it stores nothing, and its outputs are zeros.
type Batch struct {
	Sequences, Positions Ptr // one of each per token
	Prompts              Ptr // each token's prompt length, which only a DynamicRope needs
	Lengths              Ptr // the position after each token's run, which only NonCausal needs
	Starts               Ptr // each run's first row, then Tokens
	// Position p of sequence s is in page Table[s·TableStride + p/PageTokens], or in
	// page s + p/PageTokens if there is no Table.
	Table       Ptr
	TableStride int

	Tokens, Runs int
	MaxRun       int // no run has more rows
	MaxContext   int // every position is below it
	// The first DecodeRuns runs, which have DecodeTokens rows, are short ones with a past. A back end
	// may give them its kernel for decoding, whatever the rest are. See [Batch.Note].
	DecodeRuns, DecodeTokens int
	// Packed, if known, says that the runs are whole sequences of these lengths. It only
	// makes the work exact.
	Packed []int
}

// maxDecodeRun covers a token and its usual drafts.
const maxDecodeRun = 8

// Note takes the batch's runs in order, and counts those that decode, up to the first that does not.
func (b *Batch) Note(run, past, tokens int) {
	if run == b.DecodeRuns && past > 0 && tokens <= maxDecodeRun {
		b.DecodeRuns, b.DecodeTokens = run+1, b.DecodeTokens+tokens
	}
}

// A Run is the tokens that a batch adds to each of some sequences.
type Run struct{ Sequences, Past, Tokens int }

// Most is the most that the batch's bounds allow.
func (b *Batch) Most() Run {
	tokens := (b.Tokens + b.Runs - 1) / max(b.Runs, 1)
	return Run{b.Runs, max(b.MaxContext-tokens, 0), tokens}
}

// work adds up the work on the batch's runs, as far as they are known.
func (b *Batch) work(of func(Run) Work) (w Work) {
	if b.Packed == nil {
		return of(b.Most())
	}
	for _, n := range b.Packed {
		w.Add(of(Run{1, 0, n}))
	}
	return w
}
