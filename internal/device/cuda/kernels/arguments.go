//go:build linux && !static

package kernels

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// Sizes that a kernel and its launch must agree on.
const (
	MatVecRows    = 8 // of X, at most
	MatVecThreads = 128
	MatVecOutputs = 4  // in a block
	MatVecWarps   = 32 // in a block on the tensor cores, at most
	BandedWarps   = 8  // the same with more than MatVecRows

	AttendThreads  = 128
	DecodeThreads  = 256
	DecodeHeads    = 8  // query heads in a block
	SplitPages     = 16 // pages that are worth another block
	PrefillThreads = 256
	PrefillRows    = 128 // tokens in a block
	WarpColumns    = 128 // of a head's values, the most that a warp sums
	WideHeads      = 16  // query heads in a block of decode_wide.cu
	WidePages      = 2   // pages that are worth another of those

	HopperThreads      = 384 // in a block of prefill_hopper.cu
	HopperBarrierBytes = 128
	HopperOutputs      = 128 // in a block of matmul_hopper.cu, which has two threads for each
	HopperStep         = 128 // the inputs that it takes at a time
	ArrangeThreads     = 128

	NucleusThreads = 512
	AdjustThreads  = 1024

	SplitBlocks  = 1024    // in a kernel that uses a [Split], at most
	PartialBytes = 5 << 10 // what each may leave there
)

// Split is where the blocks that share a result leave their parts, for the last
// of them to join.
type Split struct {
	Partials device.Ptr
	Counters device.Ptr // a uint32 for each result, zero between kernels
}

// Alarm is where a kernel reports a fault.
type Alarm struct {
	Raised  device.Ptr // a uint32 on the card, with a bit for each kind raised
	Records device.Ptr // [Faults], on the host
	Control device.Ptr // [device.Control], on the host
}

// BadIndex is the kind of fault that follows the values of [device.Reason].
const BadIndex = device.Mismatch + 1

// Faults holds the first fault of each kind.
type Faults [BadIndex + 1]Fault

// Fault is a [device.Stall] or a [device.BadIndex].
type Fault struct {
	Raised         bool
	Peers          uint64 // a bit for each rank of the mesh
	Call, PeerCall device.Call
	BadIndex       device.BadIndex
}

// Copy is the argument of copy.cu. Dimensions are listed innermost first.
type Copy struct {
	Dst, Src                    device.Ptr
	Count                       int
	Size, Dims                  int32
	Shape, DstStride, SrcStride [device.CopyDims]int // strides are in bytes
}

// Matrix is row-major values or codes.
type Matrix struct {
	Data, Scales        device.Ptr
	RowBytes, RowScales int
	Group               int // as in [device.Quant]
	Type                dtype.Type
	Shuffled            bool // it is FP4E2M1 as shuffle.cu leaves it, with one more scale in each row
}

// From is the matrix without so many of its first rows.
func (m Matrix) From(row int) Matrix {
	m.Data = m.Data.Add(row * m.RowBytes)
	m.Scales = m.Scales.Add(device.Quant{Codes: m.Type}.ScaleType().Bytes(row * m.RowScales))
	return m
}

// Shuffle is the argument of shuffle.cu.
type Shuffle struct {
	Dst           Matrix
	Codes, Scales device.Ptr
	Rows          int
}

// Expand is the argument of expand.cu.
type Expand struct {
	Dst                   device.Ptr
	Src                   Matrix
	Rows, Cols, DstStride int
	Terms                 int32
	DstType               dtype.Type
}

// Conclude is the argument of conclude.cu.
type Conclude struct {
	Dst, Sums, Bias       device.Ptr
	RowScales, ColScales  device.Ptr // both or neither
	Rows, Cols, DstStride int
	RowTerms, ColTerms    int32 // with none, the sums are zeros
	Integers              bool  // the sums are int32s, not float32s
	DstType               dtype.Type
}

// Embed is the argument of embed.cu.
type Embed struct {
	Dst, Tokens       device.Ptr
	Table             Matrix
	Count, Rows, Cols int
	First, Vocabulary int
	DstType           dtype.Type
	Alarm             Alarm
}

// ArgMax is the argument of argmax.cu.
type ArgMax struct {
	Values   device.Ptr // or zero
	Dst, Src device.Ptr
	Cols     int
	Splits   int32 // blocks to a row, no more than a block has threads
	Type     dtype.Type
	Split    Split
}

// Sample is the argument of nucleus.cu and sample.cu.
type Sample struct {
	Dst, Src, Settings device.Ptr
	Cols, First        int
	Splits             int32 // as in [ArgMax]
	Type               dtype.Type
	Truncated          bool // nucleus.cu has left each row's floor in Dst
	Split              Split
}

// MatVec is the argument of every product with a weight, and of arrange.cu.
type MatVec struct {
	Dst, Bias       device.Ptr
	X, W            Matrix
	Outputs, Inputs int
	Rows            int32
	DstType         dtype.Type
	Routing         Routing // with EXPERTS, which does not read Rows
	Stored          Stored  // in place of W, if the weight is not simple

	Tiles  device.Ptr // X, as arrange.cu leaves it for matmul_hopper.cu
	Splits int32      // of the inputs, among that kernel's blocks
}
