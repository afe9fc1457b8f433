//go:build linux && !static

package mpi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/weft/weft/internal/process"
)

// world is this process's place among all that were launched.
type world struct {
	*library
	me, ranks int
	cards     []card
	signOff   sync.Once

	// mu serialises MPI's calls, and guards what they are pointed to.
	mu      sync.Mutex
	args    [8]uintptr
	request uintptr // MPICH's takes only its first four bytes
	flag    int32
	rooms   int
}

// ErrOverdue is a start that the other processes did not join in time.
var ErrOverdue = errors.New("the other processes to start MPI")

// starting is the one attempt to start MPI, which cannot be repeated or stopped.
var starting struct {
	once  sync.Once
	done  chan struct{}
	world *world
	err   error
}

func enter(ctx context.Context, job *process.Job, timeout time.Duration) (*world, error) {
	s := &starting
	s.once.Do(func() {
		s.done = make(chan struct{})
		go func() {
			defer close(s.done)
			runtime.LockOSThread() // so that no signal meant for a goroutine interrupts it
			defer runtime.UnlockOSThread()
			s.world, s.err = start(job)
		}()
	})
	select {
	case <-s.done:
		return s.world, s.err
	case <-time.After(timeout):
		return nil, ErrOverdue
	case <-ctx.Done():
	}
	select {
	case <-s.done: // so the caller takes its seat, and can tell the others why it leaves
		return s.world, s.err
	default:
		return nil, context.Cause(ctx)
	}
}

func start(job *process.Job) (*world, error) {
	l, err := load(candidates(job.Launcher))
	if err != nil {
		return nil, err
	}
	const serialised = 2
	var provided, rank, size int32
	handlers := saveHandlers()
	code := call(l.init, 0, 0, serialised, uintptr(unsafe.Pointer(&provided)))
	handlers.restore()
	if code != 0 {
		return nil, fmt.Errorf("%s (%s) failed to start, with error %d: %s", l.path, l.version, code, remedy)
	}
	err = cmp.Or(job.Take(), l.check(call(l.setHandler, l.world, l.errorsReturn)),
		l.check(call(l.rank, l.world, uintptr(unsafe.Pointer(&rank)))), l.check(call(l.size, l.world, uintptr(unsafe.Pointer(&size)))))
	switch {
	case err != nil:
		return nil, err
	case int(size) != job.Size || int(rank) != job.Rank:
		if size == 1 {
			call(l.finalize) // it has nobody to wait for, and may have started a daemon
		}
		advice := remedy
		if os.Getenv("SLURM_STEP_ID") != "" {
			advice += "; srun needs --mpi=pmix for Open MPI, and --mpi=pmi2 for MPICH"
		}
		return nil, fmt.Errorf("%s (%s) does not belong to the launcher: it makes this rank %d of %d, and the launcher rank %d of %d: %s",
			l.path, l.version, rank, size, job.Rank, job.Size, advice)
	case provided < serialised:
		return nil, fmt.Errorf("%s (%s) was built without threads: use one that has MPI_THREAD_SERIALIZED", l.path, l.version)
	}
	w := &world{library: l, me: job.Rank, ranks: job.Size}
	return w, w.introduce()
}

// A transfer is a message on its way to or from a rank.
type transfer struct {
	request uintptr
	rank    int
}

// invoke is for the holder of mu. It allocates nothing.
func (w *world) invoke(f uintptr, args ...uintptr) error {
	code, _, _ := purego.SyscallN(f, w.args[:copy(w.args[:], args)]...)
	return w.check(int32(code))
}

// begin starts a send or a receive, and adds it to a list.
func (w *world) begin(list *[]transfer, f uintptr, memory []byte, rank, tag int) error {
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
