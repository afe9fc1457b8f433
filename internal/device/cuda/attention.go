//go:build linux && !static

package cuda

import (
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

// maxDecodeRun is the longest run whose tokens are better taken one by one,
// with their pages split among blocks, than as a nearly empty tile.
const maxDecodeRun = 4

// maxWindow is past every position, and can be added to one in an int32.
const maxWindow = 1 << 30

func (w *work) attention(op *device.Attention) {
	if op.Batch.Tokens == 0 || op.HeadDim == 0 {
		return
	}
	attend := op.Attend()
	arg := attendArgument(&attend)
	arg.Q, arg.RowHeads = op.QKV, int32(op.Heads+2*op.KVHeads)
	arg.QNorm, arg.KNorm, arg.NormEps, arg.Rotation = op.QNorm, op.KNorm, op.NormEps, rotation(op.Rotation(), &op.Batch)
	arg.NormOffset, arg.Squares = op.NormOffset, op.Squares
	v := pageVariant("rotate", &attend.Pages, &op.Batch)
	v.Lean = v.Lean && op.Unrotated == 0 && op.NormOffset == 0 && op.Squares.Sums == 0
	if op.Dynamic.Context != 0 {
		v.Name = "rotate_dynamic"
	}
	launch(w, v, threads(32*op.Batch.Tokens*int(arg.RowHeads)), &arg)
	w.attendWith(&attend, &arg)
}

func (w *work) rope(op *device.Rope) {
	arg := kernels.Rope{
		Dst: op.Dst, Src: op.Src, Positions: op.Batch.Positions, Rotation: rotation(op.Rotation, &op.Batch),
		Tokens: int32(op.Batch.Tokens), Heads: int32(op.Heads), Width: int32(op.Width), Start: int32(op.Start), Interleaved: op.Interleaved, Reverse: op.Reverse,
	}
	launch(w, kernels.Variant{Name: "rope", Type: op.Type}, threads(32*op.Batch.Tokens*op.Heads), &arg)
}

func (w *work) store(op *device.Store) {
	arg := pagesArgument(&op.Pages, &op.Batch)
	arg.K, arg.V = op.K, op.V
	launch(w, pageVariant("store", &op.Pages, &op.Batch), threads(32*op.Batch.Tokens*op.Pages.Heads), &arg)
}

func (w *work) load(op *device.Load) {
	arg := pagesArgument(&op.Pages, &op.Batch)
	arg.Dst = op.K
	launch(w, pageVariant("store", &op.Pages, &op.Batch), threads(32*op.Batch.Tokens*op.Pages.Heads), &arg)
}

func (w *work) attend(op *device.Attend) {
	arg, before := attendArgument(op), len(w.tasks)
	// These kernels read the batch at once, which only rotate.cuh makes safe.
	if w.attendWith(op, &arg); len(w.tasks) > before {
		w.tasks[before].unchained = true
	}
}

func rotation(r device.Rotation, b *device.Batch) kernels.Rotation {
	return kernels.Rotation{
		Frequencies: r.Frequencies, Prompts: b.Prompts, Pairs: int32(r.Pairs), Scale: r.Scale,
		DynamicContext: int32(min(r.Dynamic.Context, math.MaxInt32)), DynamicFactor: r.Dynamic.Factor, LongRope: r.Dynamic.Long,
	}
}

func pagesArgument(p *device.Pages, b *device.Batch) kernels.Attention {
	return kernels.Attention{
		Cache: p.Data, KVHeads: int32(p.Heads), HeadDim: int32(p.KeyWidth), ValueDim: int32(p.ValueWidth), Latent: p.Latent,
		Sequences: b.Sequences, Positions: b.Positions, Lengths: b.Lengths, Starts: b.Starts, Table: b.Table, TableStride: b.TableStride,
		Tokens: int32(b.Tokens), Runs: int32(b.Runs),
	}
}

func attendArgument(op *device.Attend) kernels.Attention {
	arg := pagesArgument(&op.Pages, &op.Batch)
	arg.Dst, arg.LogSumExp, arg.Q, arg.Sinks = op.Dst, op.LogSumExp, op.Q, op.Sinks
	arg.Heads, arg.RowHeads, arg.Group, arg.Phase = int32(op.Heads), int32(op.Heads), int32(op.Group), int32(op.Phase)
	arg.Scale, arg.SoftCap, arg.Window = op.Scale, op.SoftCap, int32(min(op.Window, maxWindow))
	arg.ScaleOverCap = op.Scale / op.SoftCap
	return arg
}

// pageVariant has a HeadDim if the tensor cores can take the pages. That sets their
// layout, so it depends on nothing else.
func pageVariant(name string, p *device.Pages, b *device.Batch) kernels.Variant {
	usual := !p.Latent && p.KeyWidth == p.ValueWidth
	v := kernels.Variant{Name: name, Type: p.Type, Lean: usual && b.Table != 0}
	fits := (p.KeyWidth|p.ValueWidth)%32 == 0 && (p.Latent || max(p.KeyWidth, p.ValueWidth) <= device.MaxHeadDim)
	if p.Type != dtype.F32 && fits && p.Data%16 == 0 {
		if v.HeadDim = p.KeyWidth; !usual {
			v.ValueDim, v.Latent = p.ValueWidth, p.Latent
		}
	}
	return v
}

func (w *work) attendWith(op *device.Attend, arg *kernels.Attention) {
	b := &op.Batch
	if b.Tokens == 0 || op.Heads == 0 {
		return
	}
	v, shape := pageVariant("attend", &op.Pages, b), driver.Shape{Threads: kernels.AttendThreads}
	v.NonCausal, v.Lean = op.NonCausal, v.Lean && op.LogSumExp == 0 && op.Sinks == 0
	switch {
	case v.HeadDim == 0:
		v.Wide = max(op.Pages.KeyWidth, op.Pages.ValueWidth) > device.MaxHeadDim
		shape.Blocks = w.splitPages(arg, b.Tokens*op.Heads, 4, kernels.SplitPages, b.MaxContext)
	case b.MaxRun > maxDecodeRun && !v.Latent && b.DecodeRuns > 0:
		w.attendMixed(op, arg)
		return
	case b.MaxRun > maxDecodeRun && !v.Latent:
		w.prefill(v, op, arg)
		return
	case v.ValueDim == 0 && v.HeadDim <= kernels.WarpColumns:
		v.Name, shape.Threads = "decode", kernels.DecodeThreads
		shape.Blocks = w.splitPages(arg, tileHeads(op, arg, kernels.DecodeHeads), 1, kernels.SplitPages, b.MaxContext)
	default:
		w.decodeWide(v, op, arg)
		return
	}
	launch(w, v, shape, arg)
}

// attendMixed gives the rows that decode their own kernel, and the rest the other. The first goes
// by rows and the second by Starts, so each finds its own in the same arrays.
func (w *work) attendMixed(op *device.Attend, arg *kernels.Attention) {
	b := &op.Batch
	decoding, decodingArg := *op, *arg
	decoding.Batch.Tokens, decoding.Batch.MaxRun, decodingArg.Tokens = b.DecodeTokens, 1, int32(b.DecodeTokens)
	w.attendWith(&decoding, &decodingArg)

	rest, restArg := *op, *arg
	rest.Batch.Runs, rest.Batch.DecodeRuns = b.Runs-b.DecodeRuns, 0
	restArg.Starts, restArg.Runs = b.Starts.Add(dtype.I32.Bytes(b.DecodeRuns)), int32(rest.Batch.Runs)
	w.attendWith(&rest, &restArg) // which has no blocks if there are no runs
}

func (w *work) prefill(v kernels.Variant, op *device.Attend, arg *kernels.Attention) {
	arg.Tiles = int32(ceil(op.Batch.MaxRun, kernels.PrefillRows))
	p, tiles := &op.Pages, int(arg.Tiles)*op.Batch.Runs*op.Heads
	if !w.hopper() || op.Scale <= 0 {
		v.Name = "prefill"
		launch(w, v, driver.Shape{Blocks: tiles * ceil(p.ValueWidth, kernels.WarpColumns), Threads: kernels.PrefillThreads}, arg)
		return
	}
	sharedBytes := func() int {
		return p.Type.Bytes(kernels.PrefillRows*p.KeyWidth+v.Stages*v.TilePages*device.PageTokens*p.Width()) + kernels.HopperBarrierBytes
	}
	// Wide values leave fewer registers for scores.
	v.Name, v.Lean, v.TilePages, v.Stages = "prefill_hopper", v.Lean && op.SoftCap == 0, 4, 2
	if p.ValueWidth > kernels.WarpColumns || sharedBytes() > hopperSharedBytes {
		v.TilePages = 2
	}
	if v.Stages++; sharedBytes() > hopperSharedBytes {
		v.Stages--
	}
	launch(w, v, driver.Shape{Blocks: tiles, Threads: kernels.HopperThreads, SharedBytes: sharedBytes()}, arg)
}

func (w *work) decodeWide(v kernels.Variant, op *device.Attend, arg *kernels.Attention) {
	items, width := tileHeads(op, arg, kernels.WideHeads), op.Pages.ValueWidth
	blocks := w.splitPages(arg, items, 1, kernels.WidePages, op.Batch.MaxContext)
	if arg.Splits > 1 {
		arg.Split.Partials = w.space(partials, dtype.F32.Bytes(blocks*kernels.WideHeads*(2+width)))
	}
	v.Name = "decode_wide"
	launch(w, v, driver.Shape{Blocks: blocks, Threads: kernels.DecodeThreads}, arg)
	if v.Name = "join_wide"; arg.Splits > 1 {
		launch(w, v, driver.Shape{Blocks: items * kernels.WideHeads, Threads: width}, arg)
	}
}

// tileHeads cuts the heads of each group into tiles of so many, and counts those of all the tokens.
func tileHeads(op *device.Attend, arg *kernels.Attention, heads int) int {
	arg.Tiles, arg.FirstUsed, arg.Used = int32(ceil(min(op.Group, op.Heads), heads)), int32(op.Phase/op.Group), int32(op.KVHeads())
	return op.Batch.Tokens * int(arg.Used*arg.Tiles)
}

// splitPages gives each item enough blocks to fill the card at the longest context, with so
// many resident on a multiprocessor, and one for so many pages at most. It returns their total.
func (w *work) splitPages(arg *kernels.Attention, items, resident, pages, maxContext int) int {
	const maxSplits = 64 // one block joins them
	blocks := min(resident*w.card.Multiprocessors, kernels.SplitBlocks)
	splits := max(min(blocks/items, ceil(maxContext, pages*device.PageTokens), maxSplits), 1)
	if arg.Splits = int32(splits); splits > 1 {
		arg.Split = w.split()
	}
	return items * splits
}
