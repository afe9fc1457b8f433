package core

import "github.com/weft/weft/dtype"

// Mastered is a [Holder] that is trained through a float32 copy, which is nil until then.
type Mastered interface{ Master() *Tensor }

// Leaf is the tensor through which the view is trained, which has its shape. It is nil if there is none yet.
func (u *Use) Leaf() *Tensor {
	switch h := u.Holder.(type) {
	case Dense:
		return h.Tensor
	case Mastered:
		return h.Master()
	}
	return nil
}

// Widen makes a tensor of floats a lasting one of float32, for all that hold it.
func (t *Tensor) Widen(op string) {
	if t.Type == dtype.F32 {
		return
	}
	if t.Captured() {
		PanicMisuse("%s: a tensor (%v) must become f32, and a capture uses it: call this first", op, t)
	}
	wide := t.Rank.NewLasting(t.As(dtype.F32))
	Apply(op, widen{}, t, wide)
	t.Free()
	t.Type = dtype.F32
	t.attach(wide.store)
	wide.Free()
}

type widen struct{ OnFloats }

func (widen) Infer(s *Signature) { s.Overwrite(1) }

func (widen) Emit(e *Emitter) {
	if from, to := e.In[0], e.In[1]; from.Count() > 0 {
		e.Queue(Convert(e.Ptr(to), to.Type, e.Ptr(from), from.Type, from.Count()))
	}
}
