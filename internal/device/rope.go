package device

import "github.com/weft/weft/dtype"

// Rotation is a rotary position embedding. Pair i of a head turns by the float32 product
// of the position and frequency i, and is multiplied by Scale.
type Rotation struct {
	Frequencies Ptr // Pairs float32s, or twice that if it is Long
	Pairs       int
	Scale       float32
	Dynamic     DynamicRope
}

// DynamicRope slows a rotation once a sequence is longer than Context. The zero
// DynamicRope never does.
//
// To the token at position p, its sequence's length n is the larger of p+1 and
// its entry in [Batch.Prompts]. Frequency i is then multiplied, in float64, by
// (1 + Factor·(n − Context)/Context)^(−i/(Pairs − 1)), and rounded to float32.
type DynamicRope struct {
	Context int
	Factor  float32
	// Long, in place of a Factor, has it change to a second set of frequencies, which
	// follows the first.
	Long bool
}

// Rope rotates 2·Pairs columns of each head, from Start on, and copies the others.
// Pair i is columns i and i+Pairs of those or, if they are Interleaved, 2i and 2i+1.
type Rope struct {
	Dst, Src     Ptr // Tokens × Heads × Width
	Type         dtype.Type
	Heads, Width int // at most MaxWidth wide
	Rotation
	Start       int
	Interleaved bool
	Reverse     bool  // it turns the other way, with the same Scale, as a gradient does
	Batch       Batch // of which it needs Tokens, Positions and perhaps Prompts
}

// Name implements [Op].
func (*Rope) Name() string { return "rope" }

// Work implements [Op].
func (op *Rope) Work() Work {
	heads := Count(op.Batch.Tokens, op.Heads)
	return Work{Vector: heads * Count(6, op.Pairs), VectorType: dtype.F32, Bytes: heads * Count(2, op.Width, op.Type.Size())}
}
