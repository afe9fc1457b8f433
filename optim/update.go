package optim

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

func (s slot) update(op string, rule device.Update, grad, rate, scale, steps, live *tensor.Tensor) {
	rule.Decay = s.decay
	core.Apply(op, update{rule}, s.values, s.master, s.first, s.second,
		core.Inside(grad), core.Inside(rate), core.Inside(scale), core.Inside(steps), core.Inside(live))
}

// update is the primitive whose inputs are the arrays of a [device.Update], in their order.
type update struct{ op device.Update }

// changed is how many of them it overwrites.
const changed = 4

func (update) Accepts(int) core.Form { return core.Floats | core.Integers | core.Absent }

func (update) Infer(s *core.Signature) {
	for i, t := range s.In[:changed] {
		if t != nil {
			s.Overwrite(i)
		}
	}
}

func (u update) Emit(e *core.Emitter) {
	op := &u.op
	for i, p := range [...]*device.Ptr{&op.Values, &op.Master, &op.First, &op.Second, &op.Grad, &op.Rate, &op.Scale, &op.Steps, &op.Live} {
		*p = e.Ptr(e.In[i])
	}
	op.Count, op.Type = e.In[0].Count(), e.In[0].Type
	e.Queue(op)
}
