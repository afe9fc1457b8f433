//go:build linux && !static

package mpi

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/weft/weft/internal/dl"
)

// A transfer is a message on its way to or from a rank.
type transfer struct {
	request uintptr
	rank    int
}

// invoke is for the holder of mu. It allocates nothing.
func (w *world) invoke(f dl.Func, args ...uintptr) error { return w.check(w.caller.Call(&f, args...)) }

// begin starts a send or a receive, and adds it to a list.
func (w *world) begin(list *[]transfer, f dl.Func, memory []byte, rank, tag int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.invoke(f, addressOf(memory), uintptr(len(memory)), w.bytes, uintptr(rank), uintptr(tag), w.world, uintptr(unsafe.Pointer(&w.request)))
	if err == nil {
		*list = append(*list, transfer{w.request, rank})
	}
	return broken(rank, err)
}

func broken(rank int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the connection to rank %d failed: %w", rank, err)
}

// poll drops the transfers that have ended from a list, and lets MPI work on all
// others. With ordered, it looks no further than the first that has not.
func (w *world) poll(list *[]transfer, ordered bool) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	stop := false
	*list = slices.DeleteFunc(*list, func(t transfer) bool {
		if stop {
			return false
		}
		w.request, w.flag = t.request, 0
		err = broken(t.rank, w.invoke(w.test, uintptr(unsafe.Pointer(&w.request)), uintptr(unsafe.Pointer(&w.flag)), w.noStatus))
		stop = err != nil || ordered && w.flag == 0
		return err != nil || w.flag != 0
	})
	return err
}

// withdraw cancels receives, and reports whether they have all ended.
func (w *world) withdraw(list *[]transfer) bool {
	w.mu.Lock()
	for _, t := range *list {
		w.request = t.request
		_ = w.invoke(w.cancel, uintptr(unsafe.Pointer(&w.request))) // then it does not end
	}
	w.mu.Unlock()
	return w.poll(list, false) == nil && len(*list) == 0
}
