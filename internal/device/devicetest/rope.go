package devicetest

import (
	"fmt"
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

func frequencies(pairs int, d device.DynamicRope) (all []float64) {
	for i := range pairs {
		all = append(all, single(0.9*math.Pow(10_000, -float64(i)/float64(pairs))))
	}
	for i := 0; d.Long && i < pairs; i++ {
		all = append(all, single(all[i]/float64(2+i)))
	}
	return all
}

// rotate is the reference for a rotation of the first columns of x.
func rotate(x []float64, r device.Rotation, frequencies []float64, interleaved bool, position, prompt int) {
	x = x[:2*r.Pairs]
	for pair, frequency := range frequencies[:r.Pairs] {
		switch n, d := max(prompt, position+1), r.Dynamic; {
		case d.Context == 0 || n <= d.Context:
		case d.Long:
			frequency = frequencies[r.Pairs+pair]
		case pair > 0:
			factor, width := float64(d.Factor), float64(len(x))
			theta := math.Pow(factor*float64(n)/float64(d.Context)-(factor-1), width/(width-2)) // how many times larger
			frequency = single(frequency / math.Pow(theta, float64(2*pair)/width))
		}
		sin, cos := math.Sincos(single(float64(position) * frequency))
		i, j, scale := pair, pair+len(x)/2, float64(r.Scale)
		if interleaved {
			i, j = 2*pair, 2*pair+1
		}
		x[i], x[j] = (x[i]*cos-x[j]*sin)*scale, (x[j]*cos+x[i]*sin)*scale
	}
}

func (s *suite) checkRope(op device.Rope, tokens int) {
	positions, prompts, waves := make([]int, tokens), make([]int, tokens), frequencies(op.Pairs, op.Dynamic)
	for i := range tokens {
		positions[i], prompts[i] = s.random.IntN(pick(s, 10, 100_000)), s.random.IntN(40)
	}
	x := s.normal(op.Type, tokens*op.Heads*op.Width, 0, 1)
	dst := s.output("Dst", op.Type, len(x))
	op.Dst, op.Src, op.Frequencies = dst.ptr, s.input("Src", op.Type, x).ptr, s.input("Frequencies", dtype.F32, waves).ptr
	op.Batch = device.Batch{Tokens: tokens, Positions: s.indices("Positions", positions).ptr, Prompts: s.indices("Prompts", prompts).ptr}
	s.run(&op)

	want := make([]estimate, len(x))
	for head := range tokens * op.Heads {
		token, at := head/op.Heads, head*op.Width+op.Start
		turned := x[at:][:2*op.Pairs]
		// Turning the other way is turning the mirror image.
		mirror := func() {
			for i := 0; op.Reverse && i < len(turned); i++ {
				if op.Interleaved && i%2 == 1 || !op.Interleaved && i >= op.Pairs {
					turned[i] = -turned[i]
				}
			}
		}
		mirror()
		rotate(turned, op.Rotation, waves, op.Interleaved, positions[token], prompts[token])
		mirror()
		peak := 0.0
		for _, v := range turned {
			peak = max(peak, math.Abs(v))
		}
		for i := range turned {
			want[at+i].slack = 8 * epsilon32 * peak
		}
	}
	for i, v := range x {
		want[i].value = v
	}
	s.near(dst, op.Width, want)
}

func testRope(s *suite) {
	turn := func(pairs int) device.Rotation { return device.Rotation{Pairs: pairs, Scale: 1} }
	for _, t := range floats {
		for _, c := range []struct {
			name   string
			tokens int
			op     device.Rope
		}{
			{"whole heads", 70, device.Rope{Heads: 3, Width: 64, Rotation: turn(32)}},
			{"one pair", 3, device.Rope{Heads: 1, Width: 2, Rotation: turn(1)}},
			{"the first columns", 5, device.Rope{Heads: 2, Width: 81, Rotation: turn(10)}},
			{"the last columns", 5, device.Rope{Heads: 1, Width: 576, Start: 512, Rotation: turn(32)}},
			{"the widest", 2, device.Rope{Heads: 2, Width: device.MaxWidth, Rotation: turn(device.MaxWidth / 2)}},
			{"scaled and dynamic", 9, device.Rope{Heads: 2, Width: 90, Start: 3, Rotation: device.Rotation{
				Pairs: 37, Scale: 1.25, Dynamic: device.DynamicRope{Context: 20, Factor: 4},
			}}},
			{"long", 20, device.Rope{Heads: 1, Width: 12, Rotation: device.Rotation{Pairs: 5, Scale: 1, Dynamic: device.DynamicRope{Context: 20, Long: true}}}},
			{"no heads", 4, device.Rope{Width: 8, Rotation: turn(4)}},
			{"no tokens", 0, device.Rope{Heads: 2, Width: 8, Rotation: turn(4)}},
		} {
			for _, interleaved := range []bool{false, true} {
				c.op.Type, c.op.Interleaved = t, interleaved
				s.try(fmt.Sprintf("%v %s, interleaved %t", t, c.name, interleaved), func() {
					s.checkRope(c.op, c.tokens)
					reversed := c.op
					reversed.Reverse = true
					s.checkRope(reversed, c.tokens)
				})
			}
		}
	}
}
