package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

// An exchange is one request and its reply.
type exchange struct {
	*Server
	w       http.ResponseWriter
	r       *http.Request
	control *http.ResponseController
	route   string
	adapter string // that the request names as its model, if any
	began   time.Time
	body    countedBody

	mu        sync.Mutex // a request's sequences share the rest
	streaming bool
	usage     usage
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func newExchange(s *Server, w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{Server: s, w: w, r: r, control: http.NewResponseController(w), route: otherPath, began: time.Now()}
	x.body = countedBody{server: s, body: http.MaxBytesReader(w, r.Body, s.opt.MaxBody)}
	// Here and below: a writer that has no deadlines still serves.
	_ = x.control.SetReadDeadline(x.began.Add(s.opt.ClientTimeout))
	return x
}

func (x *exchange) count(prompt, cached, completion int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.usage.Prompt += prompt
	x.usage.Details.Cached += cached
	x.usage.Completion += completion
	x.usage.Total += prompt + completion
}

// encode puts JSON between two texts. It leaves < and & as they are, for whoever reads it by eye.
func encode(before string, v any, after string) ([]byte, error) {
	b := bytes.NewBuffer(append(make([]byte, 0, 256), before...))
	encoder := json.NewEncoder(b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	b.WriteString(after)
	return b.Bytes(), err
}

func (x *exchange) write(data []byte) error {
	for piece := range slices.Chunk(data, 64<<10) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.opt.ClientTimeout))
		if _, err := x.w.Write(piece); err != nil {
			return errGone
		}
	}
	return nil
}

func (x *exchange) reply(status int, v any) error {
	data, err := encode("", v, "")
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	return x.write(data)
}

// openStream commits to a 200. A later failure is an event.
func (x *exchange) openStream() error {
	x.streaming = true
	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("Cache-Control", "no-cache")
	x.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
	return x.flush()
}

func (x *exchange) flush() error {
	if err := x.control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return errGone
	}
	_ = x.control.SetWriteDeadline(time.Time{}) // under HTTP/2 it would run while the model thinks
	return nil
}

// event sends one now. While the client is slow to take it, tokens wait in the model's stream.
func (x *exchange) event(v any) error {
	data, err := encode("data: ", v, "\n")
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.write(data); err != nil {
		return err
	}
	return x.flush()
}

// conclude tells the client of any failure, and records the exchange.
func (x *exchange) conclude(err error) {
	x.body.release()
	status, level, cause := http.StatusOK, zap.InfoLevel, zap.Skip()
	if err != nil {
		e := x.explain(x.r.Context(), err)
		// What is wrong with a request may quote it, so only the server's own faults are logged in words.
		if status, cause = e.status, zap.String("code", e.code); status >= http.StatusInternalServerError && e != errStopping {
			level, cause = zap.ErrorLevel, zap.Error(err)
		}
		x.fail(e)
	}
	took := time.Since(x.began)
	x.metrics.concluded(x.route, status, took, x.usage)
	x.opt.Logger.Log(level, "request", zap.String("path", x.route), zap.Int("status", status), zap.Duration("took", took),
		zap.Int("prompt", x.usage.Prompt), zap.Int("cached", x.usage.Details.Cached), zap.Int("generated", x.usage.Completion), cause)
}

// fail has nobody to tell if it fails in turn.
func (x *exchange) fail(e *apiError) {
	if x.streaming {
		_ = x.event(e.body())
		return
	}
	switch e.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		x.w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		x.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = x.reply(e.status, e.body())
}
