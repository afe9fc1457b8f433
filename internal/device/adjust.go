package device

import (
	"math"

	"github.com/weft/weft/dtype"
)

// Adjust changes rows of float32 logits in place, before a [Sample]. It touches only the
// values that a row's [Adjustment] names, and passes over ids outside its columns.
type Adjust struct {
	Logits     Ptr
	Settings   Ptr // an [Adjustment] for each row
	Words      Ptr // the uint64s that they point into
	Rows, Cols int
	First      int // the id of column 0
}

// Name implements [Op].
func (*Adjust) Name() string { return "adjust" }

// Work implements [Op]. It is that of a mask on every row.
func (op *Adjust) Work() Work { return scan(op.Rows, op.Cols, dtype.F32) }

// Adjustment is what is done to one row, in the order of its lists. An empty list does nothing.
// A set of ids has bit id%64 of word id/64 for each, and holds none past its last word.
type Adjustment struct {
	Bias      Words // an [Offset] for each of some distinct ids
	Seen      Words // a set, whose logits are divided by Repetition, or if negative multiplied
	Penalties Words // like Bias
	Allowed   Words // a set, outside which the logits become −∞

	Repetition float32
}

// Words is a list within [Adjust.Words].
type Words struct{ Start, Count int32 }

// Offset packs an id and what is added to its logit.
func Offset(id int, add float32) uint64 {
	return uint64(math.Float32bits(add))<<32 | uint64(uint32(id))
}

// SplitOffset is the inverse of [Offset].
func SplitOffset(word uint64) (id int, add float32) {
	return int(uint32(word)), math.Float32frombits(uint32(word >> 32))
}
