package device

import (
	"math"

	"github.com/weft/weft/dtype"
)

// Sample draws a token from each row of logits by the Gumbel-max rule: it takes
// the largest score, logit − Temperature·ln E, where E is exponential noise that
// depends only on the row's seed and the token's id. So shards of a vocabulary
// can each draw alone, and the largest of their results is the whole row's.
//
// The noise is made a block of [NoiseBlock] ids at a time, so that a back end can
// pass over a block that cannot win. The least E of block b is
// Exponential(h)/NoiseBlock, for h = NoiseBits(seed, −b−1), and belongs to the id
// at h mod NoiseBlock. Every other id adds Exponential(NoiseBits(seed, id+1)) to
// that, which leaves all of them independent, as exponentials have no memory.
type Sample struct {
	Dst        Ptr // a [Scored] for each row, or [NoToken] if Cols is 0
	Src        Ptr
	Settings   Ptr // a [Sampling] for each row
	Type       dtype.Type
	Rows, Cols int
	First      int // the id of column 0
	// Truncate obeys TopK, TopP and MinP, and needs the whole vocabulary. A row whose
	// largest logit is not finite is never truncated.
	Truncate bool
}

// Name implements [Op].
func (*Sample) Name() string { return "sample" }

// Work implements [Op].
func (op *Sample) Work() Work { return scan(op.Rows, op.Cols, op.Type) }

// Sampling is how the token of one row is drawn.
type Sampling struct {
	Seed uint64
	// TopK, if not 0, keeps that many of the largest logits. TopP, if below 1, then
	// keeps the fewest that hold this share of their probability, and at least one.
	// Ties go to the lowest id, and a probability may be rounded to 2^−31 of the largest.
	// MinP then keeps the logits that reach the largest + Temperature·ln MinP, as a float32.
	TopP, MinP  float64
	TopK        int32
	Temperature float32 // 0 takes the largest logit; any other is from 1e−30 to 1e30
}

// NoiseBlock is the number of ids whose noise has one lower bound.
const NoiseBlock = 64

// NoiseBits is output n of SplitMix64.
func NoiseBits(seed uint64, n int) uint64 {
	z := seed + uint64(n)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Exponential turns the top 40 bits into a value of mean 1. The uniform value on
// the way stays below 1 even as a float32, so the result is finite.
func Exponential(bits uint64) float64 {
	return -math.Log1p(-min((float64(bits>>24)+0.5)*0x1p-40, 1-0x1p-24))
}

// Scored is a token and its float32 score in an int64, of which the larger has the
// larger score or else the lower id. NaN is above every number, and −0 is 0.
type Scored int64

// NoToken is below every token.
const NoToken Scored = math.MinInt64

// Score packs a token.
func Score(score float32, id int) Scored {
	order := int32(math.Float32bits(score + 0))
	if order ^= order >> 31 & math.MaxInt32; math.IsNaN(float64(score)) {
		order = math.MaxInt32
	}
	return Scored(order)<<32 | Scored(^uint32(id))
}

// ID is the token.
func (s Scored) ID() int { return int(^uint32(s)) }

// Value is the score.
func (s Scored) Value() float32 {
	order := int32(s >> 32)
	return math.Float32frombits(uint32(order ^ order>>31&math.MaxInt32))
}

// Finite reports whether the score is. If that of a row's draw is not, the row held
// a NaN or +∞, or nothing but −∞.
func (s Scored) Finite() bool { return math.Abs(float64(s.Value())) <= math.MaxFloat32 }
