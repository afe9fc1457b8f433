package tensor

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// A chain takes the gradient of a result to that of one input, in the result's shape. What it
// uses was saved when it was made.
type chain func(g *Tensor) *Tensor

// chained is the rule of a primitive that has one result, and makes a chain for each input that needs one.
func chained(n *core.Node, of func(input int) chain) core.GradientRule {
	chains := make([]chain, len(n.In))
	for i := range chains {
		if n.Needs(i) {
			chains[i] = of(i)
		}
	}
	return func() {
		g := handle(n.Deferred(0))
		for i, c := range chains {
			if c != nil {
				n.Give(i, core.Inside(c(g)))
			}
		}
	}
}

func (p elementwise) Gradient(n *core.Node) core.GradientRule {
	return chained(n, func(input int) chain {
		var c chain
		switch {
		case p.how == device.Alone:
			c = funcChain(n, p.f)
		case len(n.In) == 1:
			c = p.scalarChain(n)
		default:
			c = p.combineChain(n, input)
		}
		return func(g *Tensor) *Tensor { return unbroadcast(c(g), n.In[input].Shape) }
	})
}

// unbroadcast sums over the dimensions along which a shape was repeated.
func unbroadcast(g *Tensor, shape []int) *Tensor {
	for len(core.Inside(g).Shape) > len(shape) {
		g = Sum(g, 0)
	}
	for dim, size := range shape {
		if size != core.Inside(g).Shape[dim] {
			g = Unsqueeze(Sum(g, dim), dim)
		}
	}
	return g
}

func save(n *core.Node, t *core.Tensor) *Tensor { return handle(n.Save(t)) }

// wide is x as float32s, so that a formula of several steps is rounded to a narrow type once.
func wide(x *Tensor) *Tensor {
	if x.Type() == dtype.F32 {
		return x
	}
	return Cast(x, dtype.F32)
}

func scalarLike(x *Tensor, value float64) *Tensor { return Full(x.Rank(), x.Type(), nil, value) }

func masked(condition, g *Tensor) *Tensor { return Where(condition, g, scalarLike(g, 0)) }

func oneMinus(x *Tensor) *Tensor { return AddScalar(Neg(x), 1) }

// slopes has each other function's derivative, from its input or, where that is simpler, from its result.
var slopes = [device.NumFuncs]struct {
	ofResult bool
	slope    func(*Tensor) *Tensor
}{
	device.Exp:     {true, func(y *Tensor) *Tensor { return y }},
	device.Log:     {false, func(x *Tensor) *Tensor { return Div(scalarLike(x, 1), x) }},
	device.Sqrt:    {true, func(y *Tensor) *Tensor { return Div(scalarLike(y, 0.5), y) }},
	device.Rsqrt:   {true, func(y *Tensor) *Tensor { return MulScalar(Mul(Mul(y, y), y), -0.5) }},
	device.Sin:     {false, Cos},
	device.Cos:     {false, func(x *Tensor) *Tensor { return Neg(Sin(x)) }},
	device.Tanh:    {true, func(y *Tensor) *Tensor { return oneMinus(Mul(y, y)) }},
	device.Sigmoid: {true, func(y *Tensor) *Tensor { return Mul(y, oneMinus(y)) }},
	device.Abs: {false, func(x *Tensor) *Tensor {
		zero := scalarLike(x, 0)
		return Cast(Sub(Greater(x, zero), Less(x, zero)), dtype.F32)
	}},
}

// activationGradient is the primitive that takes an activation's input and the gradient of its result.
type activationGradient struct {
	core.OnFloats
	f device.Func
}

func (activationGradient) Infer(s *core.Signature) { s.Result(s.In[1].Spec) }

func (a activationGradient) Emit(e *core.Emitter) {
	x := e.In[0]
	rows, cols := asMatrix(x.Local)
	e.Queue(&device.ActivateGradient{
		Activate: device.Activate{Dst: e.Ptr(e.Out[0]), Src: e.Ptr(x), Rows: rows, Cols: cols, Type: x.Type, Func: a.f}, Grad: e.Ptr(e.In[1]),
	})
}

func funcChain(n *core.Node, f device.Func) chain {
	switch f {
	case device.Neg:
		return Neg
	case device.SiLU, device.GELU, device.GELUTanh:
		x := save(n, n.In[0])
		return func(g *Tensor) *Tensor { return apply(n.Op, activationGradient{f: f}, x, g) }
	case device.ReLU:
		y := save(n, n.Out[0])
		return func(g *Tensor) *Tensor { return masked(NotEqual(y, scalarLike(y, 0)), g) }
	}
	from := n.In[0]
	if slopes[f].ofResult {
		from = n.Out[0]
	}
	x := save(n, from)
	return func(g *Tensor) *Tensor { return Mul(wide(g), slopes[f].slope(wide(x))) }
}

func (p elementwise) scalarChain(n *core.Node) chain {
	s := float32(p.constants[1])
	switch {
	case p.how == device.Add:
		return func(g *Tensor) *Tensor { return g }
	case p.how == device.Mul:
		return func(g *Tensor) *Tensor { return MulScalar(g, s) }
	case p.how == device.Clamp:
		x := save(n, n.In[0])
		return func(g *Tensor) *Tensor { return masked(Equal(x, Clamp(x, p.constants[1], p.constants[2])), g) }
	case s == 0:
		return func(g *Tensor) *Tensor { return handle(core.Inside(g).Zeros(n.Op, g.Type())) }
	}
	x := save(n, n.In[0])
	return func(g *Tensor) *Tensor {
		power := wide(x)
		if s != 2 {
			power = PowScalar(power, s-1)
		}
		return Mul(wide(g), MulScalar(power, s))
	}
}

func (p elementwise) combineChain(n *core.Node, input int) chain {
	switch first := input == 0; {
	case p.how == device.Add || p.how == device.Sub && first:
		return func(g *Tensor) *Tensor { return g }
	case p.how == device.Sub:
		return Neg
	case p.how == device.Mul:
		other := save(n, n.In[1-input])
		return func(g *Tensor) *Tensor { return Mul(g, other) }
	case p.how == device.Div && first:
		b := save(n, n.In[1])
		return func(g *Tensor) *Tensor { return Div(g, b) }
	case p.how == device.Div:
		b, y := save(n, n.In[1]), save(n, n.Out[0])
		return func(g *Tensor) *Tensor { return Neg(Mul(wide(g), Div(wide(y), wide(b)))) }
	case p.how == device.Where && first:
		condition := save(n, n.In[2])
		return func(g *Tensor) *Tensor { return masked(condition, g) }
	case p.how == device.Where:
		condition := save(n, n.In[2])
		return func(g *Tensor) *Tensor { return Where(condition, scalarLike(g, 0), g) }
	case p.how == device.Pow:
		return powChain(save(n, n.In[0]), save(n, n.In[1]), first)
	}
	// Of a maximum or minimum, equal sides get half each.
	own, other := save(n, n.In[input]), save(n, n.In[1-input])
	return func(g *Tensor) *Tensor {
		loses := Less
		if p.how == device.Minimum {
			loses = Greater
		}
		return Where(loses(own, other), scalarLike(g, 0), Where(Equal(own, other), MulScalar(g, 0.5), g))
	}
}

// powChain takes a^0 and 0^b to be constant.
func powChain(base, exponent *Tensor, ofBase bool) chain {
	return func(g *Tensor) *Tensor {
		a, b := wide(base), wide(exponent)
		zero := scalarLike(a, 0)
		if ofBase {
			return Mul(wide(g), masked(NotEqual(b, zero), Mul(b, Pow(a, AddScalar(b, -1)))))
		}
		return Mul(wide(g), masked(Add(NotEqual(a, zero), Less(b, zero)), Mul(Pow(a, b), Log(a))))
	}
}
