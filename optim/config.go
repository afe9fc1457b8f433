package optim

import (
	"cmp"
	"math"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

// AdamWConfig describes AdamW, as torch.optim.AdamW computes it.
type AdamWConfig struct {
	Rate Schedule
	// Betas are the decay rates of the two moments. The default is 0.9 and 0.999.
	Betas [2]float64
	// Eps defaults to 1e-8.
	Eps float64
	// WeightDecay shrinks each weight by this times the rate. The default is none, where torch's is 0.01.
	WeightDecay float64
	// NoDecay lists leaves that are spared that, such as norms' weights and biases.
	NoDecay []*tensor.Tensor
	// MaxNorm, unless it is 0, scales the gradients down until their [Norm] is at most this.
	MaxNorm float64
	// Replicas, if set, makes each step follow the mean of their gradients, and shares the state among them.
	Replicas *Replicas
}

// NewAdamW takes 8 bytes for each weight, and 4 more if that is f16 or bf16.
func NewAdamW(leaves []*tensor.Tensor, c AdamWConfig) *Optimizer {
	o := &Optimizer{op: "optim.AdamW", rate: c.Rate, maxNorm: c.MaxNorm, replicas: c.Replicas}
	betas, eps := cmp.Or(c.Betas, [2]float64{0.9, 0.999}), cmp.Or(c.Eps, 1e-8)
	for _, beta := range betas {
		checkRange(o.op, "each of Betas", beta, 0, 1)
	}
	checkRange(o.op, "Eps", eps, 1e-30, math.MaxFloat32)
	o.rule = device.Update{Beta1: device.NewMoment(betas[0]), Beta2: device.NewMoment(betas[1]), Eps: float32(eps)}
	return o.start(leaves, 2, c.WeightDecay, c.NoDecay)
}

// SGDConfig describes stochastic gradient descent, as torch.optim.SGD computes it.
type SGDConfig struct {
	Rate     Schedule
	Momentum float64
	// WeightDecay times each weight is added to its gradient, after any clipping.
	WeightDecay float64
	// NoDecay, MaxNorm and Replicas are as in [AdamWConfig].
	NoDecay  []*tensor.Tensor
	MaxNorm  float64
	Replicas *Replicas
}

// NewSGD takes 4 bytes for each weight if there is momentum, and 4 if the weight is f16 or bf16.
func NewSGD(leaves []*tensor.Tensor, c SGDConfig) *Optimizer {
	o := &Optimizer{op: "optim.SGD", rate: c.Rate, maxNorm: c.MaxNorm, replicas: c.Replicas}
	checkRange(o.op, "Momentum", c.Momentum, 0, 1)
	o.rule.Beta1 = device.NewMoment(c.Momentum)
	return o.start(leaves, int(math.Ceil(c.Momentum)), c.WeightDecay, c.NoDecay)
}

func checkRange(op, name string, value, least, limit float64) {
	if !(value >= least && value < limit) {
		core.PanicMisuse("%s: %s must be at least %.3g and below %.3g, not %v", op, name, least, limit, value)
	}
}
