package cpu

import "sync/atomic"

// shares deals out items so that each thread takes consecutive ones, and can
// fetch the next while it works on the last. Once its own are gone, it helps any
// thread that is slower.
type shares []share

type share struct {
	next atomic.Int64
	end  int
	_    [2*cacheLine - 16]byte
}

// deal divides n items among so many threads, of a rank that has most.
func (s *shares) deal(n, threads, most int) {
	*s = grow((*[]share)(s), most)[:threads]
	for i := range threads {
		(*s)[i].next.Store(int64(i * n / threads))
		(*s)[i].end = (i + 1) * n / threads
	}
}

// take returns a thread's next item, or −1 if none is left.
func (s shares) take(thread int) int {
	for i := range s {
		if share := &s[(thread+i)%len(s)]; int(share.next.Load()) < share.end {
			if item := int(share.next.Add(1) - 1); item < share.end {
				return item
			}
		}
	}
	return -1
}
