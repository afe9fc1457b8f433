package engine

import (
	"encoding/binary"
	"math"
)

// appendDraws adds what the other processes need of some draws. They end a message.
func appendDraws(data []byte, draws []Draw) []byte {
	for _, d := range draws {
		var flags uint64
		for i, set := range [...]bool{d.WantsLogits, d.Scores} {
			if set {
				flags |= 1 << i
			}
		}
		for _, v := range [...]uint64{flags, uint64(d.Target), d.Seed, math.Float64bits(d.TopP), uint64(d.TopK), uint64(math.Float32bits(d.Temperature))} {
			data = binary.AppendUvarint(data, v)
		}
	}
	return data
}

func decodeDraws(data []byte) (draws []Draw) {
	next := func() uint64 {
		v, n := binary.Uvarint(data)
		data = data[n:]
		return v
	}
	for len(data) > 0 {
		flags := next()
		d := Draw{WantsLogits: flags&1 != 0, Scores: flags&2 != 0, Target: int(next())}
		d.Seed, d.TopP, d.TopK, d.Temperature = next(), math.Float64frombits(next()), int32(next()), math.Float32frombits(uint32(next()))
		draws = append(draws, d)
	}
	return draws
}
