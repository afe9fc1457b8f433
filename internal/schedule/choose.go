package schedule

import "github.com/weft/weft/internal/core"

// tripBytes is the extra bytes worth sending to save a trip over the network.
const tripBytes = 32 << 10

// Choose picks the algorithm for a sum that names none. One-shot reads W−1
// times the message where two-shot reads 2(W−1)/W times, but meets only once.
func Choose(r *core.Rank, axis core.Axis, wire core.Wire, bytes int) core.Algorithm {
	worth := r.Tuning.OneShotBytes
	if r.Spans[axis] != nil {
		worth = tripBytes
	}
	if w := r.Size(axis); !wire.Compresses() && bytes*(w-1)*(w-2)/w <= worth {
		return core.OneShot
	}
	return core.TwoShot
}
