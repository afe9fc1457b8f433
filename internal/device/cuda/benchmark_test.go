//go:build linux && !static

package cuda

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/devicetest"
)

// filled is memory that is not zeros, on which a card would run faster. Every
// byte of it is modest as a code, a scale or the top of a float.
func filled(t testing.TB, d device.Device, elements int) device.Ptr {
	random, data := rand.New(rand.NewPCG(1, 1)), make([]byte, min(2*elements, 1<<20))
	for i := range data {
		data[i] = byte(0x30+random.IntN(12)) | byte(random.IntN(2))<<7
	}
	p := alloc(t, d, 2*elements)
	d.Upload(p, data)
	for done := len(data); done < 2*elements; done *= 2 {
		d.Run(&device.Copy{Dst: p.Add(done), Src: p, Size: 1, Shape: [...]int{1, 1, 1, 1, min(done, 2*elements-done)}, DstStride: [...]int{4: 1}, SrcStride: [...]int{4: 1}})
	}
	require.NoError(t, d.Sync()) // a product may read its weight under the kernel before it
	return p
}

// replay reports the time of each op in a graph, and its rate in unit, of which
// one op does amount.
func replay(b *testing.B, d device.Device, ops []device.Op, amount float64, unit string) {
	program, err := d.Compile(ops)
	require.NoError(b, err)
	program.Replay()
	require.NoError(b, d.Sync())
	for b.Loop() {
		program.Replay()
		require.NoError(b, d.Sync())
	}
	seconds := b.Elapsed().Seconds() / float64(b.N*len(ops))
	b.ReportMetric(1e9*seconds, "ns/op")
	b.ReportMetric(amount/seconds, unit)
}

// BenchmarkLinear takes the four products of a layer of Llama 3.1 8B. A side that has no format is bf16.
func BenchmarkLinear(b *testing.B) {
	formats := map[string]device.Format{"bf16": {Codes: dtype.BF16}, "int8": int8s.Format()}
	maps.Copy(formats, devicetest.WeightFormats)
	for _, name := range slices.Sorted(maps.Keys(formats)) {
		f, inputs := formats[name], []device.Quant{{}}
		if f.Group == 0 && slices.Contains(device.Codes, f.Codes) {
			inputs = append(inputs, device.Quant{Codes: f.Codes})
		}
		if f.IndexedGroups != 0 {
			continue // its index cannot be made up
		}
		for _, q := range inputs {
			for _, rows := range []int{1, 8, 16, 32, 64, 128, 256, 768, 1536, 2048} {
				b.Run(fmt.Sprintf("%s/%v/%d", name, cmp.Or(q.Codes, dtype.BF16), rows), func(b *testing.B) { benchmarkLayer(b, f, q, rows) })
			}
		}
	}
}

func benchmarkLayer(b *testing.B, f device.Format, q device.Quant, rows int) {
	const room, widest = 1 << 30, 28672
	d := startOne(b)
	x, dst, weights := filled(b, d, rows*widest), alloc(b, d, 2*rows*widest), filled(b, d, room/2)
	var (
		ops             []device.Op // each with its own weight, to defeat the cache
		bytes, elements int
	)
	for bytes < room/2 {
		for _, size := range [][2]int{{6144, 4096}, {4096, 4096}, {widest, 4096}, {4096, widest / 2}} {
			w := device.Matrix{Data: weights.Add(bytes), Type: f.Codes, Group: f.Group, Scaling: f.Scaling, Rows: size[0], Cols: size[1]}
			ops = append(ops, &device.Linear{Dst: dst, X: x, Quant: q, Scales: x, W: w, Type: dtype.BF16, DstType: dtype.BF16, Rows: rows})
			bytes, elements = bytes+ceil(d.MatrixBytes(w), device.Alignment)*device.Alignment, elements+w.Rows*w.Cols
		}
	}
	if rows <= 32 {
		replay(b, d, ops, 1e-9*float64(bytes/len(ops)), "GB/s")
	} else {
		replay(b, d, ops, 2e-12*float64(rows*elements/len(ops)), "TFLOP/s")
	}
}

func BenchmarkAttention(b *testing.B) {
	const heads, kvHeads, context, layers = 32, 8, 32768, 16
	for _, width := range []int{64, 128} {
		for _, c := range []struct{ start, tokens int }{{127, 1}, {2047, 1}, {context - 1, 1}, {0, 2048}, {0, 8192}, {0, context}} {
			b.Run(fmt.Sprintf("%d/%d+%d", width, c.start, c.tokens), func(b *testing.B) {
				d := startOne(b)
				counting := func(first, n int) device.Ptr {
					values := make([]int32, n)
					for i := range values {
						values[i] = int32(first + i)
					}
					return upload(b, d, bytesOf(values))
				}
				op := device.Attention{
					Dst: alloc(b, d, 2*c.tokens*heads*width), QKV: filled(b, d, c.tokens*(heads+2*kvHeads)*width), Type: dtype.BF16,
					Heads: heads, KVHeads: kvHeads, HeadDim: width, Group: heads / kvHeads, Scale: 0.02,
					Frequencies: upload(b, d, bytesOf(slices.Repeat([]float32{0.5}, width/2))), RopeScale: 1,
					Batch: device.Batch{
						Sequences: upload(b, d, make([]byte, 4*c.tokens)), Positions: counting(c.start, c.tokens),
						Starts: upload(b, d, bytesOf([]int32{0, int32(c.tokens)})), Table: counting(0, context/device.PageTokens),
						Tokens: c.tokens, Runs: 1, MaxRun: c.tokens, MaxContext: context,
					},
				}
				end := c.start + c.tokens
				var ops []device.Op
				for range min(layers, context/c.tokens) {
					layer := op
					layer.Cache = filled(b, d, 2*kvHeads*end*width)
					ops = append(ops, &layer)
				}
				if c.tokens == 1 {
					replay(b, d, ops, 4e-9*float64(kvHeads*end*width), "GB/s")
				} else {
					replay(b, d, ops, 2e-12*float64(heads*end*end*width), "TFLOP/s")
				}
			})
		}
	}
}

// BenchmarkNorm adds some sources and a residual, and normalises.
func BenchmarkNorm(b *testing.B) {
	for _, c := range []struct {
		sources, rows, width, repeats int
		result                        dtype.Type
	}{{1, 1, 2048, 200, dtype.BF16}, {1, 16384, 4096, 4, dtype.BF16}, {4, 8192, 8192, 4, dtype.FP8E4M3}} {
		b.Run(fmt.Sprintf("%dx%dx%d/%v", c.sources, c.rows, c.width, c.result), func(b *testing.B) {
			d, n := startOne(b), c.rows*c.width
			op := &device.Local{Move: device.Move{Count: n}}
			bind := func(buffer device.Buffer, t dtype.Type, elements int) device.Operand {
				op.Buffers[buffer] = filled(b, d, elements)
				return device.Operand{Space: device.Own, Buffer: buffer, Type: t}
			}
			op.Move.Rows = &device.Rows{
				Count: c.rows, Width: c.width, Type: dtype.BF16, Norm: device.RMSNorm, Eps: 1e-5,
				Residual: bind(device.Residual, dtype.BF16, n), NewResidual: bind(device.NewResidual, dtype.BF16, n),
				Weight: bind(device.Weight, dtype.BF16, c.width),
			}
			if c.result == dtype.FP8E4M3 {
				op.Move.Rows.Quant, op.Move.Rows.DstScales = fp8, []device.Operand{bind(device.Scales, dtype.F32, 2*c.rows)}
			}
			op.Move.Dst = []device.Operand{bind(device.Output, c.result, n)}
			for src := bind(device.Input, dtype.BF16, c.sources*n); len(op.Move.Src) < c.sources; src.Offset += 2 * n {
				op.Move.Src = append(op.Move.Src, src)
			}
			replay(b, d, slices.Repeat([]device.Op{op}, c.repeats), 1e-9*float64(n*(2*c.sources+4+c.result.Size())), "GB/s")
		})
	}
}

func BenchmarkUpload(b *testing.B) {
	for _, bytes := range []int{16, 256 << 20} {
		b.Run(fmt.Sprint(bytes), func(b *testing.B) {
			d, data := startOne(b), slices.Repeat([]byte{1}, bytes)
			p := alloc(b, d, bytes)
			b.SetBytes(int64(bytes))
			for b.Loop() {
				d.Upload(p, data)
				require.NoError(b, d.Download(data[:4], p))
			}
		})
	}
}

func BenchmarkLoadMatrix(b *testing.B) {
	const rows, cols = 32768, 4096
	d, data := startOne(b), slices.Repeat([]byte{1}, 2*rows*cols)
	m := device.Matrix{Data: alloc(b, d, len(data)), Type: dtype.BF16, Rows: rows, Cols: cols}
	load := func() {
		d.LoadMatrix(m, 0, device.HostMatrix{Data: data, Rows: rows, Cols: cols, RowStride: cols, ColStride: 1})
		require.NoError(b, d.Sync())
	}
	load()
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		load()
	}
}
