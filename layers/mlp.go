package layers

import (
	"fmt"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Activation is an MLP's nonlinear function. The zero Activation is none.
type Activation uint8

// The activations, as in package tensor.
const (
	SiLU     = Activation(device.SiLU)
	GELU     = Activation(device.GELU)
	GELUTanh = Activation(device.GELUTanh)
)

// UnmarshalText reads the names that a Hugging Face config uses.
func (a *Activation) UnmarshalText(name []byte) error {
	switch string(name) {
	case "silu", "swish":
		*a = SiLU
	case "gelu":
		*a = GELU
	case "gelu_new", "gelu_pytorch_tanh":
		*a = GELUTanh
	default:
		return fmt.Errorf("activation %.60q is not supported: weft has silu, gelu, gelu_new and gelu_pytorch_tanh", name)
	}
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
}

// NewMLP loads an MLP.
func NewMLP(r *mesh.Rank, c MLPConfig) *MLP {
	if c.Activation < SiLU || c.Activation > GELUTanh {
		core.Refuse("layers.MLP needs an Activation: SiLU, GELU or GELUTanh")
	}
	width, hidden := c.Up.shape("layers.MLP's Up")
	c.Down.expect("layers.MLP's Down", hidden, width)
	up := []Weights{c.Up}
	if c.Gate != (Weights{}) {
		c.Gate.expect("layers.MLP's Gate", width, hidden)
		up = []Weights{c.Gate, c.Up}
	}
	rank, f := core.Inside(r), c.Precision.formats("layers.MLP")
	return &MLP{splitLinear(rank, LinearConfig{Split: Column}, f, up...), splitLinear(rank, LinearConfig{Split: Row}, f, c.Down), c.Activation}
}

// Forward takes hidden activations, and returns a partial sum along axis 0.
func (m *MLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	const op = "layers.MLP"
	r := m.up.rank
	s := r.Enter()
	up := m.up.summed(op, x)
	h := m.down.newInput(up)
	rows, cols := h.Rows()
	f := &device.Map{Dst: h.Ptr(), A: up.Ptr(), Type: h.Type, Rows: rows, Cols: cols, AStride: cols, Func: device.Func(m.activation)}
	if gated := len(m.up.parts) == 2; gated {
		f.B, f.Combine, f.AStride, f.BStride = f.A.Add(cols*h.Type.Size()), device.Times, 2*cols, 2*cols
	}
	r.Run(f)
	return handle(s.Return(m.down.product(op, h)))
}
