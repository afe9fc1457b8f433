package serve

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
)

// Serve answers on a listener, which it closes, with limits on connections and their silences.
//
// When ctx ends it drains: new requests and /health get a 503, and open ones have
// [Options.Drain] to finish before they get one too. It then returns nil. If the model
// stops, open requests are told why, and Serve returns the cause. Either way the Server
// takes no more requests. It does not close the model.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	requests, halt := context.WithCancelCause(context.WithoutCancel(ctx))
	defer halt(errStopping)
	connections := &connections{limit: s.opt.MaxConnections, open: map[net.Conn]*list.Element{}}
	errorLog, _ := zap.NewStdLogAt(s.opt.Logger, zap.ErrorLevel) // it fails only for an unknown level
	server := &http.Server{
		Handler: s, BaseContext: func(net.Listener) context.Context { return requests }, ErrorLog: errorLog,
		ConnState: connections.note, ConnContext: connections.attach,
		ReadHeaderTimeout: s.opt.ClientTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	case <-s.model.Done():
	}
	select {
	case <-s.queue.close():
	case <-s.model.Done():
	case <-time.After(s.opt.Drain):
	}
	halt(errStopping)
	connections.closeIdle()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	defer cancel()
	_ = server.Shutdown(last) // past that, a client is not reading, and Close cuts it off
	if err != nil {
		return err
	}
	return s.model.Err()
}

// connections keeps to a limit by closing whichever has waited longest for its client to send a
// whole request, which may be the newcomer. Slow and silent ones then cannot keep others out.
type connections struct {
	limit int
	mu    sync.Mutex
	open  map[net.Conn]*list.Element // nil while a request is answered
	idle  list.List
}

// stateAnswering follows net/http's StateActive, which comes before the body.
const stateAnswering http.ConnState = -1

type answeringKey struct{}

func (c *connections) attach(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, answeringKey{}, func() { c.note(conn, stateAnswering) })
}

// answering keeps a request's connection open, if it is one of Serve's.
func answering(r *http.Request) {
	if note, ok := r.Context().Value(answeringKey{}).(func()); ok {
		note()
	}
}

func (c *connections) note(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, open := c.open[conn]; !open && state != http.StateNew {
		return
	}
	c.forget(conn)
	switch state {
	case stateAnswering:
		c.open[conn] = nil
	case http.StateNew, http.StateActive, http.StateIdle:
		if c.open[conn] = c.idle.PushBack(conn); len(c.open) > c.limit {
			c.closeOldest()
		}
	}
}

func (c *connections) forget(conn net.Conn) {
	if place := c.open[conn]; place != nil {
		c.idle.Remove(place)
	}
	delete(c.open, conn)
}

func (c *connections) closeOldest() {
	oldest := c.idle.Front().Value.(net.Conn)
	c.forget(oldest)
	go oldest.Close() // under TLS that writes, and may wait
}

// closeIdle spares Shutdown its wait for connections that have yet to send a request.
func (c *connections) closeIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.idle.Len() > 0 {
		c.closeOldest()
	}
}
