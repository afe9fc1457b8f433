package cpu

import (
	"math"
	"math/bits"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// sample is the task that runs a [device.Sample], a row to a thread.
type sample struct {
	workers *workers
	op      device.Sample
	threads []sampler
}

// A sampler is one thread's scratch space, and the row that it is drawing from.
type sampler struct {
	device.Sampling
	logits []float32
	first  int // the id of logits[0]

	widened    []float32
	tops       []float32 // the largest logit of each noise block
	candidates []candidate
}

func (d *Device) runSample(op *device.Sample) {
	s := &d.sample
	s.workers, s.op = d.workers, *op
	grow(&s.threads, d.workers.threads)
	d.workers.do(min(op.Rows, d.workers.worth(op.Rows*op.Cols, rowGrain)), s)
}

func (s *sample) run(thread int) {
	op, t := &s.op, &s.threads[thread]
	drawn, settings := view[device.Scored](op.Dst, op.Rows), view[device.Sampling](op.Settings, op.Rows)
	for row := s.workers.claim(); row < op.Rows; row = s.workers.claim() {
		t.Sampling, t.first = settings[row], op.First
		t.logits = readFloats(grow(&t.widened, op.Cols), op.Src, row*op.Cols, op.Type)
		drawn[row] = t.draw(op.Truncate)
	}
}

func (s *sampler) draw(truncate bool) device.Scored {
	if len(s.logits) == 0 {
		return device.NoToken
	}
	top := s.likeliest()
	if s.Temperature == 0 || !top.Finite() {
		return top
	}
	floor := device.NoToken
	if truncate {
		floor = s.floor(top.Value())
		if s.MinP > 0 {
			floor = max(floor, device.Score(float32(float64(top.Value())+float64(s.Temperature)*math.Log(s.MinP)), math.MaxInt32))
		}
	}
	// Starting from the likeliest token rules out most blocks of a peaked row.
	best := s.drawFromBlock(top.ID()/device.NoiseBlock-s.first/device.NoiseBlock, floor, device.NoToken)
	for b := range s.tops {
		best = s.drawFromBlock(b, floor, best)
	}
	return best
}

// block is the part of the row that is in its noise block b, and that part's first id.
func (s *sampler) block(b int) (logits []float32, id int) {
	start := b*device.NoiseBlock - s.first%device.NoiseBlock
	return s.logits[max(start, 0):min(start+device.NoiseBlock, len(s.logits))], s.first + max(start, 0)
}

// likeliest also fills tops.
func (s *sampler) likeliest() device.Scored {
	s.tops = grow(&s.tops, piecesOf(s.first%device.NoiseBlock+len(s.logits), device.NoiseBlock))
	top := device.NoToken
	for b := range s.tops {
		logits, _ := s.block(b)
		s.tops[b] = simd.Largest(logits)
		top = max(top, device.Score(s.tops[b], b))
	}
	logits, id := s.block(top.ID())
	for i, x := range logits {
		if x == top.Value() || isNaN(x) {
			return device.Score(x, id+i)
		}
	}
	panic("cpu: a block lacks its largest value")
}

// drawFromBlock returns best, or a token of the block that is not below the floor and
// beats it. Logarithms are taken only for those that a cheap bound lets through.
func (s *sampler) drawFromBlock(b int, floor, best device.Scored) device.Scored {
	logits, first := s.block(b)
	temperature, shared := float64(s.Temperature), device.NoiseBits(s.Seed, -(first/device.NoiseBlock)-1)
	// A value of NaN, which is that of NoToken, rules nothing out.
	loses := func(logit float32, noise float64) bool {
		return float32(float64(logit)+temperature*noise) < best.Value()
	}
	if s.tops[b] < floor.Value() || loses(s.tops[b], gumbelBound(shared)+logBlock) {
		return best
	}
	least := device.Exponential(shared) / device.NoiseBlock
	most := -math.Log(least)
	for i, logit := range logits {
		id, noise := first+i, most
		if loses(logit, most) || device.Score(logit, id) < floor {
			continue
		}
		if uint64(id)%device.NoiseBlock != shared%device.NoiseBlock {
			own := device.NoiseBits(s.Seed, id+1)
			if loses(logit, gumbelBound(own)) {
				continue
			}
			noise = -math.Log(least + device.Exponential(own))
		}
		best = max(best, device.Score(float32(float64(logit)+temperature*noise), id))
	}
	return best
}

// gumbelBound is not below −ln [device.Exponential] of the bits.
func gumbelBound(noise uint64) float64 { return float64(bits.LeadingZeros64(noise)+1) * math.Ln2 }

var logBlock = math.Log(device.NoiseBlock)
