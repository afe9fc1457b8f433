package device

import (
	"math"

	"github.com/weft/weft/dtype"
)

// Update is one step of an optimiser, in place. With g = Scale·Grad and w the master weight:
//
//	SGD     m = Beta1·m + g + Decay·w, and w −= Rate·m
//	AdamW   m and v are the moving means of g and g², and after correcting their bias
//	        w = (1 − Rate·Decay)·w − Rate·m/(√v + Eps)
type Update struct {
	Values Ptr // of Type: the master weights, rounded
	// These are float32s. Master is zero if Values are. A master weight that does not round to its
	// value has been replaced by it. Without Second this is SGD, which may also lack First.
	Master, Grad, First, Second Ptr
	Rate, Scale                 Ptr // a float32 each
	Steps, Live                 Ptr // an int32 each: those taken before this, and 0 if nothing is to change
	Count                       int
	Beta1, Beta2                Moment
	Decay, Eps                  float32
	Type                        dtype.Type
}

// Moment is the decay rate β of a moving mean, in the forms that a float32 holds well.
type Moment struct{ Beta, Rest, Log float32 }

// NewMoment gives β, 1−β and ln β.
func NewMoment(beta float64) Moment {
	return Moment{float32(beta), float32(1 - beta), float32(math.Log(beta))}
}

// Name implements [Op].
func (*Update) Name() string { return "update" }

// Work implements [Op].
func (op *Update) Work() Work {
	bytes := 4 + 2*op.Type.Size()
	for _, state := range [...]Ptr{op.Master, op.First, op.Second} {
		if state != 0 {
			bytes += 8
		}
	}
	return Work{Vector: Count(14, op.Count), VectorType: dtype.F32, Bytes: Count(bytes, op.Count)}
}

// SquaresRun is how many values each result of a [Squares] is of.
const SquaresRun = 16 << 10

// Squares sums the squares of each run of Count float32s, in float64, and rounds that to a float32.
// The last run may be short.
type Squares struct {
	Dst, Src Ptr
	Count    int
}

// Runs is the number of results.
func (op *Squares) Runs() int { return (op.Count + SquaresRun - 1) / SquaresRun }

// Name implements [Op].
func (*Squares) Name() string { return "squares" }

// Work implements [Op].
func (op *Squares) Work() Work {
	return Work{Vector: Count(2, op.Count), VectorType: dtype.F32, Bytes: Count(4, op.Count)}
}
