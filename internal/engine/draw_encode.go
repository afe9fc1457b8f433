package engine

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/weft/weft/internal/device"
)

// appendDraws adds what the other processes need of some draws. They end a message: their
// number and their fields as varints, and then the table of their edits, if they have any.
func appendDraws(data []byte, draws []Draw) []byte {
	data = binary.AppendUvarint(data, uint64(len(draws)))
	for _, d := range draws {
		var flags uint64
		for i, set := range [...]bool{d.WantsLogits, d.Measures, d.given, d.hooked} {
			if set {
				flags |= 1 << i
			}
		}
		for _, v := range [...]uint64{
			flags, uint64(d.Top), uint64(d.target),
			d.Seed, math.Float64bits(d.TopP), math.Float64bits(d.MinP), uint64(d.TopK), uint64(math.Float32bits(d.Temperature)),
		} {
			data = binary.AppendUvarint(data, v)
		}
	}
	if !slices.ContainsFunc(draws, func(d Draw) bool { return d.edits.any() }) {
		return data
	}
	var t table
	t.fill(draws, len(draws))
	return append(append(data, bytesOf(t.rows)...), bytesOf(t.words)...)
}

func decodeDraws(data []byte) []Draw {
	next := func() uint64 {
		v, n := binary.Uvarint(data)
		data = data[n:]
		return v
	}
	draws := make([]Draw, next())
	for i := range draws {
		flags := next()
		d := Draw{WantsLogits: flags&1 != 0, Measures: flags&2 != 0, given: flags&4 != 0, hooked: flags&8 != 0, Top: int(next()), target: int(next())}
		d.Seed, d.TopP, d.MinP = next(), math.Float64frombits(next()), math.Float64frombits(next())
		d.TopK, d.Temperature = int32(next()), math.Float32frombits(uint32(next()))
		draws[i] = d
	}
	if len(data) == 0 {
		return draws
	}
	t := table{rows: make([]device.Adjustment, len(draws))}
	data = data[copy(bytesOf(t.rows), data):]
	t.words = make([]uint64, len(data)/8)
	copy(bytesOf(t.words), data)
	for i := range draws {
		draws[i].edits = t.edits(i)
	}
	return draws
}
