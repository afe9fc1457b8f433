package core

import (
	"github.com/weft/weft/dtype"
)

// CopiedAs is the type in which elements of another are copied, and how many of
// them one of its own holds. Devices address whole bytes, so FP4 goes in pairs.
func CopiedAs(t dtype.Type) (as dtype.Type, packs int) {
	if t == dtype.FP4E2M1 {
		return dtype.I8, 2
	}
	return t, 1
}

// Packed describes t in the type that it is copied as. It is not a tensor of its
// own: addresses come from t.
func (t *Tensor) Packed() *Tensor {
	if as, packs := CopiedAs(t.Type); packs > 1 {
		return t.packedAs(as, packs) // a call of its own, so that only this path allocates
	}
	return t
}

func (t *Tensor) packedAs(as dtype.Type, packs int) *Tensor {
	p, last := *t, len(t.Shape)-1
	p.Type, p.Shape, p.Local = as, Resized(t.Shape, last, t.Shape[last]/packs), Resized(t.Local, last, t.Local[last]/packs)
	if axis, split := t.Layout.Splitting(last); split {
		p.Layout[axis].Ranges = nil
		for _, r := range t.Layout[axis].Ranges {
			p.Layout[axis].Ranges = append(p.Layout[axis].Ranges, Range{r.Start / packs, r.End / packs})
		}
	}
	return &p
}
