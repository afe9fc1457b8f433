// Package serve answers OpenAI's protocol from a [models.Model]: chats, completions and
// embeddings, with a list of models, a health check and Prometheus metrics.
//
// A [Server] is an [http.Handler], to mount in a program of your own. [Server.Serve] runs
// it on a listener, with limits on connections, and drains it when a context ends.
//
// A parameter that would change the answer is obeyed, or refused by name. A client that
// leaves cancels its work, and one that is slow holds up no other. docs/serving.md lists
// the parameters, the errors and the limits.
package serve

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/models"
)

// Server is a model's HTTP front. It is safe for concurrent use.
type Server struct {
	model     *models.Model
	opt       Options
	defaults  models.Request
	created   int64
	queue     queue
	bodyBytes atomic.Int64
	metrics   *meters
	// readsEffort reports whether the chat template has any use for reasoning_effort.
	readsEffort func() bool
}

// New makes a server for a model, which stays the caller's to close. Under a launcher only
// the process that [models.Model.Leads] serves.
func New(m *models.Model, opt Options) (*Server, error) {
	if err := opt.Check(); err != nil {
		return nil, err
	}
	opt.complete()
	if !m.Leads() {
		return nil, errors.New("only the process with rank 0 serves: in the others, close the model, which waits for rank 0")
	}
	if slices.Contains(m.Adapters(), opt.Name) {
		return nil, fmt.Errorf("the model and one of its adapters are both named %q", opt.Name)
	}
	s := &Server{model: m, opt: opt, created: time.Now().Unix(), queue: queue{limit: m.Stats().MaxBatch + opt.MaxQueue}}
	var err error
	if opt.Defaults != nil {
		s.defaults = *opt.Defaults
	} else if s.defaults, err = m.Defaults(); err != nil {
		return nil, err
	}
	s.metrics, s.readsEffort = newMeters(), sync.OnceValue(s.tryEfforts)
	return s, nil
}

type route struct {
	method string
	answer func(*exchange) error
}

const (
	healthPath = "/health"
	modelPath  = "/v1/models/" // and a name, which may have slashes
	otherPath  = "other"
)

var routes = map[string]route{
	"/v1/chat/completions": {http.MethodPost, (*exchange).chat},
	"/v1/completions":      {http.MethodPost, (*exchange).complete},
	"/v1/embeddings":       {http.MethodPost, (*exchange).embed},
	"/v1/models":           {http.MethodGet, (*exchange).listModels},
	modelPath:              {http.MethodGet, (*exchange).describeModel},
	healthPath:             {http.MethodGet, (*exchange).health},
	"/metrics":             {http.MethodGet, (*exchange).writeMetrics},
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := newExchange(s, w, r)
	// Logs and metrics have the route, and never a client's own text.
	if strings.HasPrefix(r.URL.Path, modelPath) {
		x.route = modelPath
	} else if _, ok := routes[r.URL.Path]; ok {
		x.route = r.URL.Path
	}
	x.conclude(x.dispatch())
}

func (x *exchange) dispatch() error {
	err := x.checkOrigin(x.r)
	if x.route != healthPath { // a supervisor's probe has no key
		err = cmp.Or(err, x.checkKey(x.r))
	}
	route, found := routes[x.route]
	switch method := x.r.Method; {
	case err != nil:
		return err
	case !found:
		return refusal(http.StatusNotFound, "not_found", "there is no %.100q here: try /v1/chat/completions, /v1/completions, /v1/embeddings or /v1/models", x.r.URL.Path)
	case method != route.method && (method != http.MethodHead || route.method != http.MethodGet):
		x.w.Header().Set("Allow", route.method)
		return refusal(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s, not %.20s", x.route, route.method, method)
	case method != http.MethodPost && x.route != healthPath: // the rest is true while it stops, too
		return route.answer(x)
	case x.model.Err() != nil:
		return x.model.Err()
	}
	if err := x.queue.begin(); err != nil {
		return err
	}
	defer x.queue.end()
	return route.answer(x)
}

func (x *exchange) health() error { return x.reply(http.StatusOK, map[string]string{"status": "ok"}) }

func (s *Server) description(name string) any {
	return map[string]any{"id": name, "object": "model", "created": s.created, "owned_by": "weft", "max_model_len": s.model.Context()}
}

func (x *exchange) listModels() error {
	all := []any{x.description(x.opt.Name)}
	for _, name := range x.model.Adapters() {
		all = append(all, x.description(name))
	}
	return x.reply(http.StatusOK, map[string]any{"object": "list", "data": all})
}

func (x *exchange) describeModel() error {
	name := strings.TrimPrefix(x.r.URL.Path, modelPath)
	if name != x.opt.Name && !slices.Contains(x.model.Adapters(), name) {
		return noSuchModel(name)
	}
	return x.reply(http.StatusOK, x.description(name))
}

func noSuchModel(name string) error {
	return &apiError{http.StatusNotFound, "model", "model_not_found", fmt.Sprintf("the model %.200q is not served here: /v1/models has the name to use", name)}
}
