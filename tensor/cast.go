package tensor

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
)

// Cast converts among the float and integer types. Floats round to nearest
// even; into an integer they round toward zero and saturate.
func Cast(x *Tensor, to dtype.Type) *Tensor { return apply("tensor.Cast", cast{to: to}, x) }

type cast struct {
	core.OnPlain
	to dtype.Type
}

func (c cast) Infer(s *core.Signature) {
	x := s.In[0]
	if x.Type == c.to {
		s.View(0, x.Spec)
		return
	}
	for _, t := range [...]dtype.Type{x.Type, c.to} {
		if !t.IsFloat() && !t.IsInteger() {
			s.PanicMisuse("cannot convert %v to %v; for 8 bits or fewer, use package quant", x.Type, c.to)
		}
	}
	if x.Type.IsFloat() && c.to.IsInteger() {
		x.RequireSummed(s.Op)
	}
	s.Result(x.As(c.to))
}

func (c cast) Emit(e *core.Emitter) {
	x := e.In[0]
	e.Queue(core.Convert(e.Ptr(e.Out[0]), c.to, e.Ptr(x), x.Type, x.Count()))
}

func (cast) Gradient(n *core.Node) core.GradientRule { return n.Pass }
