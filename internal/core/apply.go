package core

import (
	"slices"

	"github.com/weft/weft/internal/device"
)

// A Primitive is an operation on tensors, defined once. Every tensor is the result of
// one, and only its Emit can learn an address or queue an op. So what is common to all
// operations is done in [Apply] and nowhere else.
type Primitive interface {
	// Accepts is what an input may be.
	Accepts(input int) Form
	// Infer refuses inputs that do not fit, and says how they must lie and what the
	// results are. It decides from nothing that differs between ranks.
	Infer(*Signature)
	// Emit queues this rank's work. It is not called if the result is a view.
	Emit(*Emitter)
}

// MaxResults is the most that a primitive has.
const MaxResults = 3

// Apply runs a primitive on the rank of its first input, and returns its first result,
// which belongs to the innermost scope. Op names the caller in messages.
func Apply(op string, p Primitive, inputs ...*Tensor) *Tensor {
	Check(op, inputs[0])
	return inputs[0].Rank.Apply(op, p, inputs...)[0]
}

// Repeat is [Apply] for a primitive that may be [Signature.Repeatable]. It reads p where
// it lies: for a small message, a copy of fields that were just stored costs a tenth more.
func Repeat[P interface {
	comparable
	Primitive
}](op string, p *P, inputs ...*Tensor) *Tensor {
	Check(op, inputs[0])
	r := inputs[0].Rank
	if last, ok := r.last.primitive.(P); ok && last == *p && r.last.run(r, inputs) {
		return r.last.result
	}
	return r.Apply(op, *p, inputs...)[0]
}

// Apply is [Apply] for a primitive that has several results, or no input.
func (r *Rank) Apply(op string, p Primitive, inputs ...*Tensor) (results [MaxResults]*Tensor) {
	for i, t := range inputs {
		if p.Accepts(i).check(op, t); t != nil && t.Rank != r {
			r.PanicOtherRank(op, "the tensors", t)
		}
	}
	if r.tape != nil && len(inputs) == 1 && inputs[0] != nil && inputs[0].pending != nil {
		if results[0] = r.postponeStep(op, p, inputs[0]); results[0] != nil {
			return results
		}
	}
	f := r.push(op, inputs)
	s, e := &f.signature, &f.emitter
	p.Infer(s)

	e.In = s.In
	for _, i := range s.overwritten {
		s.In[i].prepareWrite()
	}
	computed := len(s.results) == 0
	for i := range s.results {
		result := &s.results[i]
		e.Out = append(e.Out, s.Rank.produce(result))
		computed = computed || result.kind != aliased
		e.immediate = e.immediate || result.kind == constant
	}
	if e.keeps = s.repeatable; computed {
		p.Emit(e)
	}
	if r.Observer != nil {
		r.Observer(p, e.In, e.Out)
	}
	if r.tape != nil {
		r.tape.record(op, p, e)
	}
	for _, i := range s.overwritten {
		s.In[i].Written()
	}
	if s.repeatable && len(s.copies)+len(e.scratch) == 0 {
		r.last.remember(p, e)
	}
	copy(results[:], e.Out)
	r.pop(f)
	for i, t := range results {
		if t != nil && t.Exact && t.Layout[Axis0].State != Partial {
			results[i] = t.round(op)
		}
	}
	return results
}

// A frame is one call of Apply. Calls nest, and their frames are reused.
type frame struct {
	signature Signature
	emitter   Emitter
}

func (r *Rank) push(op string, inputs []*Tensor) *frame {
	if r.depth == len(r.frames) {
		r.frames = append(r.frames, new(frame))
	}
	f := r.frames[r.depth]
	r.depth++
	s, e := &f.signature, &f.emitter
	*s = Signature{Op: op, Rank: r, In: append(s.In[:0], inputs...), results: s.results[:0], overwritten: s.overwritten[:0], copies: s.copies[:0]}
	*e = Emitter{Rank: r, Out: e.Out[:0], scratch: e.scratch[:0], arrays: e.arrays[:0], queued: e.queued[:0]}
	return f
}

func (r *Rank) pop(f *frame) {
	for _, t := range f.signature.copies {
		t.Free()
	}
	for _, s := range f.emitter.scratch {
		r.release(s)
	}
	r.depth--
}

// A repetition is the last call that made no tensor, and the ops that it became. A loop
// that sums into one destination makes the same call again and again, and for a small
// message the checks take longer than the work. A tensor's spec never changes, so they
// need not be repeated.
type repetition struct {
	primitive any
	inputs    []*Tensor
	addresses []device.Ptr
	result    *Tensor
	ops       []device.Op
}

func (l *repetition) remember(p Primitive, e *Emitter) {
	l.primitive, l.result = p, e.Out[0]
	l.inputs, l.ops, l.addresses = append(l.inputs[:0], e.In...), append(l.ops[:0], e.queued...), l.addresses[:0]
	for _, t := range e.In {
		l.addresses = append(l.addresses, t.store.ptr)
	}
}

// run queues the ops again, unless a tensor has been freed or has moved, or a capture
// or a tape must know of it.
func (l *repetition) run(r *Rank, inputs []*Tensor) bool {
	if len(inputs) != len(l.inputs) || r.recording != nil || r.Observer != nil || r.tape != nil || l.result.AfterWrite != nil {
		return false
	}
	if s := l.result.store; s != nil && len(s.users) > 1 && slices.Equal(inputs, l.inputs) {
		l.result.prepareWrite() // first, as an input may be a view of it
	}
	for i, t := range inputs {
		if t != l.inputs[i] || t.store == nil || t.store.ptr != l.addresses[i] || t.store.maker != nil {
			return false
		}
	}
	for _, op := range l.ops {
		r.queue(op)
	}
	return true
}
