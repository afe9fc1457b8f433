package process

import (
	"io"
	"os"
	"sync"
	"time"
)

// Job is the launch that this process is a rank of.
type Job struct {
	Rank, Size int
	Launcher   Launcher
	OwnCores   bool // weft launch has bound it to some that no other rank has

	mu     sync.Mutex
	socket int
}

// The launch is claimed before main can start any process, which would
// otherwise inherit it and take itself for this rank.
var current, currentErr = claim()

// Current is this process's job, or nil if it was not launched.
func Current() (*Job, error) { return current, currentErr }

// Options says what to launch.
type Options struct {
	Ranks   int
	Command []string
	// Bind gives each rank its own share of the cores, if there are enough.
	Bind bool
	// Stdin goes to rank 0.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals are passed on to every rank.
	Signals <-chan os.Signal
	// Grace is how long the other ranks get to report a failure before they are
	// asked to end, and then to end before they are killed: 3 s if it is 0.
	Grace time.Duration
}

// Failure is the first rank that did not exit with 0.
type Failure struct {
	Rank   int
	Status int // as a shell gives it: 128 + the signal if it was killed
	how    string
}

func (f *Failure) Error() string { return f.how }
