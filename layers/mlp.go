package layers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Activation is an MLP's nonlinear function. The zero Activation is none.
type Activation uint8

// The activations. The first three are as in package tensor.
const (
	SiLU     = Activation(device.SiLU)
	GELU     = Activation(device.GELU)
	GELUTanh = Activation(device.GELUTanh)
	// QuickGELU is x / (1 + exp(−1.702x)).
	QuickGELU   = Activation(device.QuickGELU)
	ReLU        = Activation(device.ReLU)
	ReLUSquared = Activation(device.ReLUSquared)
)

var activationNames = map[string]Activation{
	"silu": SiLU, "swish": SiLU,
	"gelu": GELU, "gelu_python": GELU,
	"gelu_new": GELUTanh, "gelu_fast": GELUTanh, "gelu_accurate": GELUTanh, "gelu_pytorch_tanh": GELUTanh, "gelu_python_tanh": GELUTanh,
	"quick_gelu": QuickGELU, "relu": ReLU, "relu2": ReLUSquared,
}

// UnmarshalText reads the names that a Hugging Face config uses.
func (a *Activation) UnmarshalText(name []byte) error {
	named, ok := activationNames[string(name)]
	if !ok {
		return fmt.Errorf("activation %.60q is not supported: weft has %s", name, strings.Join(slices.Sorted(maps.Keys(activationNames)), ", "))
	}
	*a = named
	return nil
}

// MLPConfig describes an [MLP]. Gate is left out if it is not gated.
type MLPConfig struct {
	Gate, Up, Down Weights
	Activation     Activation
	Precision      Precision
}

// MLP is Down(f(Gate(x)) × Up(x)), or Down(f(Up(x))).
type MLP struct {
	up, down   *Linear // up includes the gate
	activation Activation
	// These are as in [ExpertsConfig].
	limit, upOffset float32
}

// NewMLP loads an MLP.
func NewMLP(r *mesh.Rank, c MLPConfig) *MLP {
	return newMLP(core.Inside(r), "layers.MLP", c.Activation, c.Precision, 0, Expert{c.Gate, c.Up, c.Down})
}

// newMLP loads one MLP or a stack of them, with a count as [newStack] takes it.
func newMLP(r *core.Rank, what string, a Activation, p Precision, count int, each ...Expert) *MLP {
	if a < SiLU || a > ReLUSquared {
		core.PanicMisuse("%s needs an Activation: SiLU, GELU or another of the package's constants", what)
	}
	var ups, downs []Weights
	gateName, upName, downName := what+"'s Gate", what+"'s Up", what+"'s Down"
	width, hidden := each[0].Up.shape(upName)
	gated := slices.ContainsFunc(each, func(e Expert) bool { return e.Gate != Weights{} })
	for _, e := range each {
		e.Up.expect(upName, width, hidden)
		e.Down.expect(downName, hidden, width)
		if gated {
			e.Gate.expect(gateName, width, hidden)
			ups = append(ups, e.Gate)
		}
		ups, downs = append(ups, e.Up), append(downs, e.Down)
	}
	f := p.formats(what)
	narrow, wide := hiddenFeatures(r, hidden), splitFeatures(r, core.Axis0, width, f.whole(unit))
	return &MLP{
		up:         newStack(r, f, count, narrow, slices.Repeat([]features{wide}, len(ups)/len(each)), ups...),
		down:       newStack(r, f, count, wide, []features{narrow}, downs...),
		activation: a,
	}
}

// Forward takes hidden activations, and returns a partial sum along axis 0.
func (m *MLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	s := m.up.rank.Enter()
	return handle(s.Return(m.forward("layers.MLP", x, nil)))
}

// forward weighs each row of the result but for its bias, unless weights is nil.
func (m *MLP) forward(op string, x *tensor.Tensor, weights *core.Tensor) *core.Tensor {
	both := m.up.summed(op, x)
	again := func(n *core.Node) func() *core.Tensor {
		both, weights := n.Save(both), n.Save(weights)
		return func() *core.Tensor { return core.Apply(op, activate{m}, both, weights) }
	}
	return m.down.apply(op, core.Apply(op, activate{m}, both, weights), func(l *Linear, h *core.Tensor) *core.Tensor { return l.multiply(op, h, again) })
}

// activate is the primitive between an MLP's products. If it is gated, each rank's
// shard of the input has the gate in its first half. The second input is a float32 weight
// for each row, or nil: applied here, it needs no arithmetic on an exact sum.
type activate struct{ layer *MLP }

func (activate) Accepts(input int) core.Form {
	return [...]core.Form{core.Floats, core.Floats | core.Absent}[input]
}

func (a activate) Infer(s *core.Signature) { s.Result(a.layer.down.input(s.In[0])) }

// op is for a primitive whose first inputs are those of an activate.
func (a activate) op(e *core.Emitter, rows, cols int) device.Activate {
	m, out := a.layer, e.Out[0]
	return device.Activate{
		Dst: e.Ptr(out), Src: e.Ptr(e.In[0]), Weights: e.Ptr(e.In[1]), Type: out.Type, Rows: rows, Cols: cols,
		Func: device.Func(m.activation), Gated: len(m.up.parts) == 2, Limit: m.limit, UpOffset: m.upOffset,
	}
}

func (a activate) Emit(e *core.Emitter) {
	m, h, gated := a.layer, e.Out[0], len(a.layer.up.parts) == 2
	rows, cols := h.Rows()
	if e.In[1] != nil {
		e.Queue(new(a.op(e, rows, cols)))
		return
	}
	f := &device.Elementwise{
		Dst: e.Ptr(h), A: device.Array(e.Ptr(e.In[0]), len(m.up.parts)*cols, 1),
		Type: h.Type, Shape: []int{rows, cols}, Func: device.Func(m.activation),
	}
	if gated {
		f.B, f.Combine = device.Array(f.A.Ptr.Add(h.Type.Bytes(cols)), f.A.Stride...), device.Mul
	}
	e.Queue(f)
}
