package devicetest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// A cut is the columns that a shard has of so many.
type cut struct{ start, end, of int }

// cuts has whole rows, a short last group, shards as layers cut them, one that
// begins within a byte, and none.
var cuts = []cut{{0, 512, 512}, {0, 83, 83}, {96, 416, 512}, {224, 288, 288}, {7, 270, 300}, {64, 64, 64}}

// storedStack packs a shard of each of count matrices, in uneven pieces, and returns their values.
func (s *suite) storedStack(f device.Format, count, rows int, c cut) (stack device.Stack, values []float64) {
	for i := range count {
		w := DrawWeight(s.random, f, rows, c.of)
		if i == 0 {
			m := device.Matrix{Type: f.Codes, Group: f.Group, Scaling: w.Scaling, Rows: rows, Cols: c.end - c.start, Phase: c.start % w.Period()}
			stack = device.StackOf(s.dev, m, count)
			stack.First.Data = s.opaque("W", (count-1)*stack.Stride+s.dev.MatrixBytes(m)).ptr
		}
		for first := 0; first < rows; {
			op := &device.Pack{Dst: stack.At(i), First: first, Rows: min(rows-first, 1+s.random.IntN(rows+16))}
			s.scope(func() { s.packStored(op, w, c) })
			first += op.Rows
		}
		for row := range rows {
			values = append(values, rowOf(w.Values, c.of, row)[c.start:c.end]...)
		}
	}
	return stack, values
}

func (s *suite) packStored(op *device.Pack, w *Weight, c cut) {
	for field, at := range op.Fields() {
		var data []byte
		for row := range op.Rows {
			data = append(data, w.Entries(device.Field(field), op.First+row, c.start, c.end)...)
		}
		if device.Field(field) == device.FieldCodes && op.Dst.Simple() && paired(w.Codes) {
			for i := range len(data) / 2 {
				data[i] = data[2*i] | data[2*i+1]<<4
			}
			data = data[:len(data)/2]
		}
		if t := w.TypeOf(device.Field(field)); t != 0 {
			*at = s.inputBytes(fmt.Sprint("field ", field), t, data).ptr
		}
	}
	if w.Index != nil {
		var groups []int
		for _, g := range w.Index[c.start:c.end] {
			groups = append(groups, int(g))
		}
		op.Index = s.indices("Index", groups).ptr
	}
	s.run(op)
}

// eachStored visits every format with every cut.
func (s *suite) eachStored(test func(i int, f device.Format, c cut)) {
	for i, name := range slices.Sorted(maps.Keys(WeightFormats)) {
		for j, c := range cuts {
			s.try(fmt.Sprint(name, " ", c), func() { test(i+j, WeightFormats[name], c) })
		}
	}
}

// storedProduct has a row of inputs for each of rows, and the outputs of every matrix side by side.
func (s *suite) storedProduct(i int, f device.Format, c cut, count, rows, n int) (*quantProduct, device.Stack) {
	x := []device.Quant{{}, {Codes: dtype.I8, Group: 32}, {}, {Codes: dtype.I8}}[i%4]
	p := s.quantProduct(sides{t: floats[i%3], x: x}, rows, 0, c.end-c.start, false)
	stack, values := s.storedStack(f, count, n, c)
	p.w, p.n, p.matrix, p.weights, p.bias = stack.First.Quant(), count*n, stack.First, values, s.normal(dtype.F32, count*n, 0, 1)
	return p, stack
}

func testStoredLinear(s *suite) {
	s.eachStored(func(i int, f device.Format, c cut) {
		p, _ := s.storedProduct(i, f, c, 1, 26, []int{19, 5, 48}[i/3%3])
		if s.checkQuantProduct(p, 1, 3, 11, 26); s.cpu {
			s.checkExactProduct(p, []int{32, 7}[i/2%2])
		}
	})
	// Sizes that take each tile of a GPU, and more than one of them each way.
	for i, name := range slices.Sorted(maps.Keys(WeightFormats)) {
		s.try(name+" in tiles", func() {
			rows := []int{60, 100, 150, 210}[i%4]
			p, _ := s.storedProduct(1+i%2+i/2%4*3, WeightFormats[name], cut{256, 1344, 1536}, 1, rows, []int{131, 10, 21, 7}[i%4])
			s.checkQuantProduct(p, 2, rows)
		})
	}
}

func testStoredEmbed(s *suite) {
	s.eachStored(func(i int, f device.Format, c cut) {
		stack, values := s.storedStack(f, 1, 18, c)
		s.checkEmbed(&device.Embed{Table: stack.First, Type: floats[i%3], Count: 8, First: 32, Vocabulary: 60}, values)
	})
}

// Of three experts the first gets one token, the second none, and the last the rest.
func testStoredExperts(s *suite) {
	const experts, n = 3, 17
	s.eachStored(func(i int, f device.Format, c cut) {
		if i%2 == 0 {
			return
		}
		tokens := []int{9, 45}[i/2%2]
		p, stack := s.storedProduct(i/2, f, c, experts, tokens, n)
		chosen, order := slices.Repeat([]int{2}, tokens), []int{3, 0, 1, 2}
		for chosen[3] = 0; len(order) < tokens; {
			order = append(order, len(order))
		}
		all, want := withBias(p.reference(s.cpu), p.bias, p.k), []estimate{}
		for token, expert := range chosen {
			want = append(want, all[(token*experts+expert)*n:][:n]...)
		}
		op, dst := &device.ExpertLinear{Linear: *s.linear(p, tokens), Stride: stack.Stride, Fanout: 1}, s.output("Dst", p.t, tokens*n)
		op.Dst, op.DstType, op.Bias = dst.ptr, p.t, s.input("Bias", dtype.F32, p.bias).ptr
		op.Routing = device.Routing{
			Chosen: s.indices("Chosen", chosen).ptr, Order: s.indices("Order", order).ptr, Offsets: s.indices("Offsets", []int{0, 1, 1, tokens}).ptr,
			Tokens: tokens, TopK: 1, Experts: experts,
		}
		s.run(op)
		s.near(dst, n, want)
	})
}
