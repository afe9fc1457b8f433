package engine

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// edits is a [device.Adjustment] that holds its lists.
type edits struct {
	bias, seen, penalties, allowed []uint64
	repetition                     float32
}

func (e *edits) any() bool { return len(e.bias)+len(e.seen)+len(e.penalties)+len(e.allowed) > 0 }

// A table is the edits of a step, as a device reads them. Rows that have one slice, such as
// the bias of a prompt's samples or a common mask, share its words.
type table struct {
	rows   []device.Adjustment
	words  []uint64
	placed map[*uint64]device.Words
}

// fill has rows past the draws do nothing.
func (t *table) fill(draws []Draw, rows int) {
	if t.placed == nil {
		t.placed = map[*uint64]device.Words{}
	}
	t.rows, t.words = slices.Grow(t.rows[:0], rows)[:rows], t.words[:0]
	clear(t.rows)
	for i := range draws {
		e := &draws[i].edits
		t.rows[i] = device.Adjustment{Bias: t.place(e.bias), Seen: t.place(e.seen), Penalties: t.place(e.penalties), Allowed: t.place(e.allowed), Repetition: e.repetition}
	}
	clear(t.placed)
}

func (t *table) place(list []uint64) device.Words {
	if len(list) == 0 {
		return device.Words{}
	}
	w := t.placed[&list[0]]
	if int(w.Count) != len(list) {
		w = device.Words{Start: int32(len(t.words)), Count: int32(len(list))}
		t.placed[&list[0]], t.words = w, append(t.words, list...)
	}
	return w
}

// edits is the inverse of fill, for one row.
func (t *table) edits(row int) edits {
	a := &t.rows[row]
	list := func(w device.Words) []uint64 { return t.words[w.Start:][:w.Count] }
	return edits{list(a.Bias), list(a.Seen), list(a.Penalties), list(a.Allowed), a.Repetition}
}

// An adjuster keeps a step's table on the device.
type adjuster struct {
	table
	settings, lists *core.Tensor
}

const adjustmentBytes = int(unsafe.Sizeof(device.Adjustment{}))

// set reports whether it had to take new memory, which graphs that use it would not see.
func (a *adjuster) set(r *core.Rank, draws []Draw, rows int) (moved bool) {
	if a.fill(draws, rows); a.settings == nil {
		a.settings = r.New(core.Spec{Type: dtype.I32, Shape: []int{rows, adjustmentBytes / 4}})
	}
	if moved = a.lists == nil || a.lists.Count() < len(a.words); moved {
		if a.lists != nil {
			a.lists.Free()
		}
		a.lists = r.New(core.Spec{Type: dtype.I64, Shape: []int{max(1<<bits.Len(uint(len(a.words))), 4096)}})
	}
	a.settings.Upload(0, bytesOf(a.rows))
	a.lists.Upload(0, bytesOf(a.words))
	return moved
}

// adjust is the primitive that changes each rank's shard of some float32 logits in place.
type adjust struct{}

func (adjust) Accepts(input int) core.Form {
	return [...]core.Form{core.Floats, core.Integers, core.Integers}[input]
}

func (adjust) Infer(s *core.Signature) { s.Into(0, s.In[0].As(dtype.F32)) }

func (adjust) Emit(e *core.Emitter) {
	x := e.Out[0]
	e.Queue(&device.Adjust{
		Logits: e.Ptr(x), Settings: e.Ptr(e.In[1]).Add(x.Held(0).Start * adjustmentBytes), Words: e.Ptr(e.In[2]),
		Rows: x.Local[0], Cols: x.Local[1], First: x.Held(1).Start,
	})
}
