//go:build linux && !static

package cuda

import (
	"fmt"
	"testing"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// BenchmarkAttend takes an encoder's prompt, and then a prompt and a token of DeepSeek on one of 8 ranks, and of Gemma.
func BenchmarkAttend(b *testing.B) {
	for _, c := range []struct {
		past, tokens int
		op           device.Attend
	}{
		{0, 2048, device.Attend{Heads: 16, Group: 1, NonCausal: true, Pages: device.Pages{Heads: 16, KeyWidth: 64, ValueWidth: 64}}},
		{2048, 2048, device.Attend{Heads: 16, Group: 1, Pages: device.Pages{Heads: 16, KeyWidth: 192, ValueWidth: 128}}},
		{4095, 1, device.Attend{Heads: 16, Group: 16, Pages: device.Pages{Heads: 1, KeyWidth: 576, ValueWidth: 512, Latent: true}}},
		{2048, 2048, device.Attend{Heads: 16, Group: 2, Pages: device.Pages{Heads: 8, KeyWidth: 256, ValueWidth: 256}}},
		{4095, 1, device.Attend{Heads: 16, Group: 2, Pages: device.Pages{Heads: 8, KeyWidth: 256, ValueWidth: 256}}},
	} {
		b.Run(fmt.Sprintf("%d/%d+%d", c.op.Pages.KeyWidth, c.past, c.tokens), func(b *testing.B) {
			d, op, end := startOne(b), &c.op, c.past+c.tokens
			p := &op.Pages
			p.Type, p.Data, op.Scale = dtype.BF16, filled(b, d, end*p.Heads*p.Width()), 0.02
			op.Q, op.Dst = filled(b, d, c.tokens*op.Heads*p.KeyWidth), filled(b, d, c.tokens*op.Heads*p.ValueWidth)
			op.Batch = oneRun(b, d, c.past, c.tokens)
			replay(b, d, []device.Op{op, op, op, op}, 1e-12*op.Work().Matrix, "TFLOP/s")
		})
	}
}

// BenchmarkAttendGradient takes one causal sequence through a layer of Llama 3 8B. It counts five products.
func BenchmarkAttendGradient(b *testing.B) {
	const heads, kvHeads, width = 32, 8, 128
	for _, tokens := range []int{2048, 8192} {
		b.Run(fmt.Sprint(tokens), func(b *testing.B) {
			d := startOne(b)
			queries := func() device.Ptr { return filled(b, d, tokens*heads*width) }
			keys := func() device.Ptr { return filled(b, d, tokens*kvHeads*width) }
			op := &device.AttendGradient{
				DQ: queries(), DK: keys(), DV: keys(), Q: queries(), K: keys(), V: keys(), Out: queries(), DOut: queries(),
				LogSumExp: filled(b, d, 2*tokens*heads), Scratch: filled(b, d, 4*tokens*heads), Type: dtype.BF16,
				Heads: heads, Group: heads / kvHeads, KVHeads: kvHeads, KeyWidth: width, ValueWidth: width, Scale: 0.02, Batch: oneRun(b, d, 0, tokens),
			}
			replay(b, d, []device.Op{op, op, op, op}, 1e-12*op.Work().Matrix, "TFLOP/s")
		})
	}
}

// oneRun is a batch of so many tokens of one sequence, after a past.
func oneRun(b *testing.B, d device.Device, past, tokens int) device.Batch {
	series := func(n, first, step int) device.Ptr {
		values := make([]int32, n)
		for i := range values {
			values[i] = int32(first + i*step)
		}
		return upload(b, d, bytesOf(values))
	}
	return device.Batch{
		Sequences: series(tokens, 0, 0), Positions: series(tokens, past, 1), Lengths: series(tokens, past+tokens, 0), Starts: series(2, 0, tokens),
		Tokens: tokens, Runs: 1, MaxRun: tokens, MaxContext: past + tokens,
	}
}
