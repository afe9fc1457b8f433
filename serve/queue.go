package serve

import (
	"net/http"
	"sync"
)

// A queue counts what the server has taken on. The waiting itself is the model's.
type queue struct {
	limit int // of sequences, running or waiting

	mu                  sync.Mutex
	sequences, requests int
	drained             chan struct{} // nil until it is closed
}

// begin counts a request in, unless the server is stopping.
func (q *queue) begin() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.drained != nil {
		return errStopping
	}
	q.requests++
	return nil
}

func (q *queue) end() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.requests--; q.requests == 0 && q.drained != nil {
		close(q.drained)
	}
}

// close takes no more requests. Its channel is closed once those that are open have ended.
func (q *queue) close() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.drained == nil {
		if q.drained = make(chan struct{}); q.requests == 0 {
			close(q.drained)
		}
	}
	return q.drained
}

var errFull = refusal(http.StatusTooManyRequests, "queue_full", "the queue is full: try again shortly")

// reserve takes places for all of a request's sequences, or for none. Param is what asked for them.
func (q *queue) reserve(n int, param string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case n > q.limit: // no wait would help
		return invalid(param, "asks for %d sequences, and this server holds %d at once", n, q.limit)
	case q.sequences+n > q.limit:
		return errFull
	}
	q.sequences += n
	return nil
}

func (q *queue) free(n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sequences -= n
}

func (q *queue) open() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.requests
}
