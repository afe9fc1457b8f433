package layers

import (
	"cmp"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/quant"
)

// Precision is the number formats that a model computes in. A model passes the
// same one to all its layers, as it also decides where their shards are cut.
type Precision struct {
	// Activations is F32, F16 or BF16. The default is F32.
	Activations dtype.Type
	// QuantWeights, if set, quantises the weights of linear layers as they are
	// loaded; a row is an output. They stay in that form. A weight that is stored
	// quantised is never quantised again: any format but its own is refused.
	QuantWeights quant.Format
	// QuantVocabulary does the same for embedding tables and heads. No later layer
	// averages out a head's error, so it should be INT8 or none.
	QuantVocabulary quant.Format
	// QuantActivations, if set, quantises the input of each linear layer but the
	// head; a row is a token. Give it to the norm before the layer too, as
	// Fusion.Quant: the bits are the same, with a pass less and less to gather.
	QuantActivations quant.Format
}

// formats is a checked [Precision]. Either may be absent.
type formats struct {
	weights, inputs core.Quant
	setting         string     // that weights came from
	activations     dtype.Type // or 0
}

func (p Precision) formats(what string) formats {
	f := weightFormats(what+"'s QuantWeights", p.QuantWeights)
	if f.activations = p.Activations; p.QuantActivations != (quant.Format{}) {
		f.inputs = core.Format(p.QuantActivations).Quant(what+"'s QuantActivations", 0)
	}
	return f
}

func weightFormats(setting string, f quant.Format) formats {
	if f == (quant.Format{}) {
		return formats{}
	}
	return formats{weights: core.Format(f).WeightQuant(setting), setting: setting}
}

// A holding is how a weight is kept on a device. The zero holding is as floats.
type holding struct {
	core.Coding
	stored bool // in that format already
}

// holding keeps a stored weight as it is, or as float32 if it is viewed across its rows.
func (f formats) holding(h *core.Host) holding {
	q, s := f.weights, h.Stored
	switch {
	case s == nil:
		if err := q.Fits(h.Shape[1]); err != nil {
			core.PanicMisuse("%s: %v", f.setting, err)
		}
		return holding{Coding: core.Coding{Format: q.Format()}}
	case q.Present() && (q.Codes != s.Codes || q.Group != s.Group || q.Fixed != 0):
		core.PanicMisuse("%s: %s is stored quantised, as %v, and is not quantised again: leave the setting out", f.setting, nameOf(h), s.Format)
	case h.Format().Codes == 0:
		return holding{}
	}
	return holding{core.Coding{Format: s.Format, Start: h.StoredColumns().Start % s.Period()}, true}
}

func nameOf(h *core.Host) string { return cmp.Or(h.Source.Name, "a weight") }

// whole is the least multiple of a unit that cuts no group.
func (f formats) whole(unit int) int {
	for _, group := range [...]int{f.weights.Group, f.inputs.Group} {
		for step := unit; group != 0 && unit%group != 0; {
			unit += step
		}
	}
	return unit
}
