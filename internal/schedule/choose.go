package schedule

import "github.com/weft/weft/internal/core"

// Choose picks the algorithm for a sum that names none. One-shot reads W−1
// times the message where two-shot reads 2(W−1)/W times, but meets only once.
func Choose(r *core.Rank, axis core.Axis, wire core.Wire, bytes int) core.Algorithm {
	if w := r.Size(axis); !wire.Compresses() && bytes*(w-1)*(w-2)/w <= r.Tuning.OneShotBytes {
		return core.OneShot
	}
	return core.TwoShot
}
