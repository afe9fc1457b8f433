//go:build linux && !static

package kernels

import "github.com/weft/weft/internal/device"

// Rotation is a [device.Rotation], with its batch's prompt lengths.
type Rotation struct {
	Frequencies, Prompts  device.Ptr
	Pairs, DynamicContext int32
	Scale, DynamicFactor  float32
	LongRope              bool
}

// Rope is the argument of rope.cu.
type Rope struct {
	Dst, Src, Positions         device.Ptr
	Rotation                    Rotation
	Tokens, Heads, Width, Start int32
	Interleaved, Reverse        bool
}

// Attention is the argument of every kernel that includes page.cuh.
type Attention struct {
	Cache                      device.Ptr
	KVHeads, HeadDim, ValueDim int32
	Latent                     bool

	Sequences, Positions, Lengths, Starts, Table device.Ptr
	TableStride                                  int
	Tokens, Runs                                 int32

	Dst, LogSumExp, Q            device.Ptr
	RowHeads                     int32 // in a row of Q, where K and V follow for rotate.cuh
	Heads, Group, Phase, Window  int32
	Scale, SoftCap, ScaleOverCap float32

	K, V         device.Ptr // for store.cu
	QNorm, KNorm device.Ptr // for rotate.cuh
	NormEps      float32
	Rotation     Rotation

	FirstUsed, Used int32 // the KV heads that decode reads

	Tiles  int32 // blocks to a group of heads in decode, or to a run in prefill
	Splits int32 // blocks that may share a token's pages
	Split  Split

	// Only a kernel that is not lean heeds these.
	Sinks      device.Ptr
	NormOffset float32
	Squares    device.HeadSquares
}
