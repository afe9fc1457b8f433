package layers

import (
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
	// loaded; a row is an output. They stay in that form.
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
type formats struct{ weights, inputs core.Quant }

func (p Precision) formats(what string) formats {
	return formats{checked(what+"'s QuantWeights", p.QuantWeights), checked(what+"'s QuantActivations", p.QuantActivations)}
}

func checked(what string, f quant.Format) core.Quant {
	if f == (quant.Format{}) {
		return core.Quant{}
	}
	return core.Format(f).Quant(what, 0)
}

// whole is the least multiple of a unit that cuts no group.
func (f formats) whole(unit int) int {
	for _, group := range [...]int{f.weights.Group, f.inputs.Group} {
		for step := unit; group != 0 && unit%group != 0; {
			unit += step
		}
	}
	return unit
}
