package trace

import (
	"time"

	"github.com/weft/weft/internal/device"
)

// MaxSpans bounds one rank's record, and keeps the file small enough to open.
const MaxSpans = 1 << 17

// Span is one thing that a rank did.
type Span struct {
	Name       string
	Track      Track
	Start, End int64 // nanoseconds since 1970, by its host's clock
	// Members has a bit for each rank that meets in an exchange.
	Members uint64
}

// Record is a rank's spans, in the order of their ends.
type Record struct {
	Spans   []Span
	Dropped int // after MaxSpans
}

// Recorder is a device that times every op of another. It waits for each, and
// replays a capture op by op, so on a GPU the times include the launches.
type Recorder struct {
	device.Device
	Record
	began time.Time
}

// NewRecorder starts a record.
func NewRecorder(d device.Device) *Recorder { return &Recorder{Device: d, began: time.Now()} }

// Now never goes back, whatever is done to the host's clock.
func (r *Recorder) Now() int64 { return r.began.UnixNano() + int64(time.Since(r.began)) }

// Add records a span.
func (r *Recorder) Add(s Span) {
	if len(r.Spans) < MaxSpans {
		r.Spans = append(r.Spans, s)
	} else {
		r.Dropped++
	}
}

// Run implements [device.Device].
func (r *Recorder) Run(op device.Op) {
	s := Span{Name: Name(op), Track: Device}
	_, crosses := op.(*device.Cross)
	if e, exchanges := op.(*device.Exchange); exchanges {
		for _, rank := range e.Group.Ranks {
			s.Track, s.Members = Links, s.Members|1<<rank
		}
	} else if crosses {
		s.Track = Links
	}
	s.Start = r.Now()
	r.Device.Run(op)
	_ = r.Sync() // a fault sticks, for the rank's next read to find
	s.End = r.Now()
	r.Add(s)
}

// Compile implements [device.Device].
func (r *Recorder) Compile(ops []device.Op) (device.Program, error) {
	return device.NewList(r, ops), nil
}

// AllocSparse implements [device.Sparse].
func (r *Recorder) AllocSparse(bytes int) (device.Ptr, error) {
	return device.AllocSparse(r.Device, bytes)
}
