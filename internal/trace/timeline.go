package trace

import (
	"fmt"
	"math"
)

// A meeting is the nth exchange among some ranks. Every member makes them in the
// same order, or they would wait for each other for ever.
type meeting struct {
	members uint64
	n       int
}

type arrival struct {
	rank int
	time int64
}

// meetings visits a rank's spans, each with the meeting that it is part of.
func meetings(r *Record, visit func(Span, meeting)) {
	counts := map[uint64]int{}
	for _, s := range r.Spans {
		counts[s.Members]++
		visit(s, meeting{s.Members, counts[s.Members]})
	}
}

// Timeline draws every rank's record. The part of an exchange before its last
// member arrived is shown as a wait for that rank; they share a host's clock.
func Timeline(ranks []Record) *File {
	origin, last := int64(math.MaxInt64), map[meeting]arrival{}
	for rank := range ranks {
		meetings(&ranks[rank], func(s Span, m meeting) {
			if origin = min(origin, s.Start); m.members != 0 && s.Start > last[m].time {
				last[m] = arrival{rank, s.Start}
			}
		})
	}
	f, seconds := &File{}, func(t int64) float64 { return float64(t-origin) / 1e9 }
	for rank := range ranks {
		name := fmt.Sprint("rank ", rank)
		if n := ranks[rank].Dropped; n > 0 {
			name += fmt.Sprintf(" (%d later operations are left out)", n)
		}
		f.Process(name)
		meetings(&ranks[rank], func(s Span, m meeting) {
			if late := last[m]; late.time > s.Start {
				met := min(late.time, s.End)
				f.Slice(Links, fmt.Sprint("wait for rank ", late.rank), "wait", seconds(s.Start), seconds(met), Args{})
				s.Start = met
			}
			category := map[Track]string{Links: "communication"}[s.Track]
			f.Slice(s.Track, s.Name, category, seconds(s.Start), seconds(s.End), Args{})
		})
	}
	return f
}
