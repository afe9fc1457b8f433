package cpu

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// withSequences gives the op random arrays, for runs of these lengths.
func (r *rig) withSequences(op device.AttendGradient, lengths ...int) *device.AttendGradient {
	b, starts := &op.Batch, []int{0}
	for _, n := range lengths {
		b.Tokens, b.MaxRun = b.Tokens+n, max(b.MaxRun, n)
		starts = append(starts, b.Tokens)
	}
	b.Starts, b.Runs, b.Packed = r.int32s(starts...), len(lengths), lengths
	array := func(heads, width int) device.Ptr { return r.array(op.Type, b.Tokens*heads*width) }
	op.Q, op.DQ, op.Out, op.DOut = array(op.Heads, op.KeyWidth), array(op.Heads, op.KeyWidth), array(op.Heads, op.ValueWidth), array(op.Heads, op.ValueWidth)
	op.K, op.DK, op.V, op.DV = array(op.KVHeads, op.KeyWidth), array(op.KVHeads, op.KeyWidth), array(op.KVHeads, op.ValueWidth), array(op.KVHeads, op.ValueWidth)
	op.LogSumExp, op.Scratch = r.array(dtype.F32, b.Tokens*op.Heads), r.rubbish(8*b.Tokens*op.Heads)
	return &op
}

func TestAttendGradientOwesNothingToThreadsOrNeighbours(t *testing.T) {
	const heads, width, first, second = 4, 20, 50, 210
	run := func(threads int, poisoned bool) []byte {
		r := newRig(t, threads)
		op := r.withSequences(device.AttendGradient{Type: dtype.F32, Heads: heads, Group: heads, KVHeads: 1, KeyWidth: width, ValueWidth: width, Scale: 0.2}, first, second)
		if poisoned {
			nans := r.read(r.rubbish(4*first*width), 4*first*width)
			r.Upload(op.K, nans)
			r.Upload(op.DOut, nans)
		}
		r.Run(op)
		var all []byte
		for i, at := range []device.Ptr{op.DQ, op.DK, op.DV} {
			row := 4 * width * []int{heads, 1, 1}[i]
			all = append(all, r.read(at.Add(first*row), second*row)...)
		}
		require.Zero(t, testing.AllocsPerRun(1, func() { r.Run(op) }))
		return all
	}
	want := run(1, false)
	requireNumbers(t, want, dtype.F32)
	require.Equal(t, want, run(3, true))
}

// BenchmarkAttendGradient takes one causal sequence through a layer of SmolLM2-135M. It counts five products.
func BenchmarkAttendGradient(b *testing.B) {
	for _, tokens := range []int{512, 2048} {
		b.Run(fmt.Sprint(tokens), func(b *testing.B) {
			r := newRig(b, 0)
			op := r.withSequences(device.AttendGradient{Type: dtype.F32, Heads: 9, Group: 3, KVHeads: 3, KeyWidth: 64, ValueWidth: 64, Scale: 0.125}, tokens)
			r.race(b, []device.Op{op}, int(op.Work().Bytes), int(op.Work().Matrix))
		})
	}
}
