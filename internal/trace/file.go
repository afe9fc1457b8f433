// Package trace writes timelines that Perfetto opens, and records them from
// real ranks. The planner's predictions have the same format, tracks and names,
// so the two can be read side by side.
package trace

import (
	"encoding/json"
	"io"
	"math"
)

// Track is one line of a process's timeline.
type Track int

// The tracks.
const (
	Steps Track = iota + 1
	Device
	Links
)

// Args is what Perfetto shows of a selected slice.
type Args struct {
	Name       string  `json:"name,omitempty"`
	Operations float64 `json:"operations,omitempty"`
	Bytes      float64 `json:"bytes,omitempty"`
}

// An event is one of Chrome's JSON trace format. Times are in microseconds.
type event struct {
	Name     string  `json:"name"`
	Category string  `json:"cat,omitempty"`
	Phase    string  `json:"ph"`
	Start    float64 `json:"ts"`
	Duration float64 `json:"dur"`
	Process  int     `json:"pid"`
	Thread   Track   `json:"tid"`
	Args     Args    `json:"args"`
}

// File is a timeline under construction.
type File struct {
	events    []event
	processes int
}

// Process begins a group of tracks, which later slices belong to.
func (f *File) Process(name string) {
	f.processes++
	f.events = append(f.events, event{Name: "process_name", Phase: "M", Process: f.processes, Args: Args{Name: name}})
	for i, name := range []string{"steps", "device", "links"} {
		f.events = append(f.events, event{Name: "thread_name", Phase: "M", Process: f.processes, Thread: Steps + Track(i), Args: Args{Name: name}})
	}
}

// Slice adds a span of seconds. Those on one track must not overlap.
func (f *File) Slice(track Track, name, category string, start, end float64, args Args) {
	// Perfetto counts whole nanoseconds, and rounding must not make slices overlap.
	from, to := math.Round(start*1e9), math.Round(end*1e9)
	f.events = append(f.events, event{name, category, "X", from / 1e3, max(to-from-1, 0) / 1e3, f.processes, track, args})
}

// Write writes the JSON.
func (f *File) Write(w io.Writer) error {
	return json.NewEncoder(w).Encode(struct {
		Events []event `json:"traceEvents"`
	}{f.events})
}
