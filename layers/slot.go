package layers

import (
	"cmp"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

// SlotConfig says what a [Slot] holds for each KV head of each token.
type SlotConfig struct {
	// The widths are from 1 to 1,024. ValueWidth defaults to KeyWidth.
	KeyWidth, ValueWidth int
	// Latent holds only the key, whose first ValueWidth columns are also the value, as
	// in multi-head latent attention (MLA).
	Latent bool
	// Window, if set, is the widest that will be given to [Attend]. The cache keeps no more.
	Window int
}

// Slot is one layer's place in every [Cache]. Its pages there take their type, their
// heads and the placement of those from the first keys that it stores.
type Slot struct {
	pages  device.Pages // only the widths
	window int
}

// NewSlot makes a slot. Each layer needs its own.
func NewSlot(c SlotConfig) *Slot {
	c.ValueWidth = cmp.Or(c.ValueWidth, c.KeyWidth)
	if min(c.KeyWidth, c.ValueWidth) < 1 || max(c.KeyWidth, c.ValueWidth) > device.MaxWidth || c.Latent && c.ValueWidth > c.KeyWidth || c.Window < 0 {
		core.PanicMisuse("layers.Slot: needs widths from 1 to %d, no latent value wider than its key, and no negative window, not %+v", device.MaxWidth, c)
	}
	return &Slot{device.Pages{KeyWidth: c.KeyWidth, ValueWidth: c.ValueWidth, Latent: c.Latent}, c.Window}
}

// KV is the keys and values that a batch's tokens can [Attend] to, any number of times.
type KV struct {
	slot  *Slot
	batch *Batch
	pages *core.Tensor
	// Under a tape, the keys and values themselves, which get the gradients that the pages would.
	keys, values *core.Tensor
}

// Store adds a batch's keys and values to those of its sequences, and returns them all.
// If the batch has no cache, or the slot has a window, they belong to the innermost scope.
//
// Each is tokens × KV heads × its width, and v is nil for a latent slot. The heads may
// be sharded. Every rank stores all those that it holds.
func (s *Slot) Store(k, v *tensor.Tensor, batch *Batch) *KV {
	const op = "layers.Slot.Store"
	switch {
	case s == nil || s.pages.KeyWidth == 0:
		core.PanicMisuse("%s: make the slot with layers.NewSlot", op)
	case s.pages.Latent && v != nil:
		core.PanicMisuse("%s: a latent slot finds its values in the keys, so v must be nil", op)
	}
	batch.mustExist(op)
	scope := batch.rank.Enter()
	keys, values := batch.heads(op, k), (*core.Tensor)(nil)
	layout := keys.Layout
	if keys.Shape[2] != s.pages.KeyWidth {
		core.PanicMisuse("%s: the slot holds keys of width %d, but the tensor is %v", op, s.pages.KeyWidth, keys)
	}
	if !s.pages.Latent {
		if values = batch.heads(op, v); values.Type != keys.Type || values.Shape[1] != keys.Shape[1] || values.Shape[2] != s.pages.ValueWidth {
			core.PanicMisuse("%s: the values (%v) must be %v %v, to go with the keys and the slot", op, values, keys.Type, core.Resized(keys.Shape, 2, s.pages.ValueWidth))
		}
		if _, sharded := layout.Splitting(1); !sharded {
			layout = values.Layout
		}
		keys, values = keys.RedistributeLocal(op, layout), values.RedistributeLocal(op, layout)
	}

	kv := &KV{slot: s}
	if batch.refuseCached(op, keys, values); batch.cache == nil && batch.rank.Taping() {
		if kv.keys = keys.View(op, keys.Shape, keys.Layout); s.pages.Latent {
			kv.values = keys.Crop(op, 2, 0, s.pages.ValueWidth, keys.Layout)
		} else {
			kv.values = values.View(op, values.Shape, values.Layout)
		}
	}
	batch, cached := batch.paged(op, s, keys.Spec)
	spec := s.spec(keys.Spec, batch)
	pages := core.Apply(op, store{s, batch, spec}, append([]*core.Tensor{keys, values, cached}, batch.tensors()...)...)
	batch.keep(op)
	scope.End(func(t *core.Tensor) bool { return t == pages || t == kv.keys || t == kv.values || batch.needs(t) }) // a cache's pages are in no scope
	kv.batch, kv.pages = batch, pages
	return kv
}

// spec describes the slot's pages, for keys of tokens × heads × width: pages × heads ×
// elements, though only the device knows how a page is laid out.
func (s *Slot) spec(keys core.Spec, batch *Batch) core.Spec {
	return keys.Like([]int{batch.pages, keys.Shape[1], device.PageTokens * s.pages.Width()}, keys.Layout)
}

func (s *Slot) describe(e *core.Emitter, pages *core.Tensor) device.Pages {
	p := s.pages
	p.Data, p.Type, p.Heads = e.Ptr(pages), pages.Type, pages.Local[1]
	return p
}

// store's inputs are the keys, the values, the cache's pages if there is one, and the
// batch's tensors. Its result is the pages.
type store struct {
	slot  *Slot
	batch *Batch
	pages core.Spec
}

func (store) Accepts(int) core.Form { return core.AnyPlain | core.Absent }

func (p store) Infer(s *core.Signature) {
	if s.In[2] == nil {
		s.Result(p.pages)
	} else {
		s.Into(2, p.pages)
	}
}

// Gradient leaves the pages a constant: see [KV].
func (store) Gradient(*core.Node) core.GradientRule { return nil }

func (p store) Emit(e *core.Emitter) {
	e.Queue(&device.Store{K: e.Ptr(e.In[0]), V: e.Ptr(e.In[1]), Pages: p.slot.describe(e, e.Out[0]), Batch: p.batch.describe(e)})
}
