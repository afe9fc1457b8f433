package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"
	"unicode/utf8"
)

// parse reads a request's body, checks the model that it names, and has read take its other parameters.
func (x *exchange) parse(read func(*object)) error {
	var data []byte
	var err error = &http.MaxBytesError{}
	if x.r.ContentLength <= x.opt.MaxBody {
		data, err = io.ReadAll(&x.body)
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return refusal(http.StatusRequestEntityTooLarge, "body_too_large", "the body is larger than the limit of %d bytes", x.opt.MaxBody)
	}
	switch {
	case errors.Is(err, errBodies):
		return errBodies
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refusal(http.StatusRequestTimeout, "timeout", "the body did not arrive within %v", x.opt.ClientTimeout)
	case err != nil:
		return refusal(http.StatusBadRequest, "invalid_json", "the body could not be read: %v", err)
	}
	// From here net/http reads only to learn that the client has left, which may be at any time.
	_ = x.control.SetReadDeadline(time.Time{})
	answering(x.r)

	o, err := parseBody(data)
	if err != nil {
		return err
	}
	if name, ok := get[string](o, "model"); ok && name != "" && name != x.opt.Name {
		if !slices.Contains(x.model.Adapters(), name) {
			return noSuchModel(name)
		}
		x.adapter = name
	}
	read(o)
	o.end()
	return *o.fault
}

func parseBody(data []byte) (*object, error) {
	o := &object{fault: new(error)}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	depth, containers := measure(data)
	switch {
	case !utf8.Valid(data):
		return nil, refusal(http.StatusBadRequest, "invalid_json", "the body is not UTF-8")
	case depth > maxDepth:
		return nil, refusal(http.StatusBadRequest, "invalid_json", "the body nests %d deep, and the limit is %d", depth, maxDepth)
	case containers > maxContainers:
		return nil, refusal(http.StatusBadRequest, "invalid_json", "the body has %d lists, objects and keys, and the limit is %d", containers, maxContainers)
	}
	err := json.Unmarshal(data, &o.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, refusal(http.StatusBadRequest, "invalid_json", "the body is not JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	if err != nil || o.fields == nil {
		return nil, refusal(http.StatusBadRequest, "invalid_json", "the body must be a JSON object")
	}
	return o, nil
}

// measure counts, before any is allocated, the parts of JSON that take far more memory than text.
func measure(data []byte) (deepest, containers int) {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth, containers = depth+1, containers+1
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		case c == ':':
			containers++
		}
	}
	return deepest, containers
}

var errBodies = refusal(http.StatusTooManyRequests, "too_many_bodies", "too many large requests are open: try again shortly")

// A countedBody bounds what all open requests hold. Only bytes that have come count, so a
// silent client takes none, and a small request never waits on large ones.
type countedBody struct {
	server *Server
	body   io.Reader
	read   int64
}

func (b *countedBody) counted() int64 { return max(b.read-smallBody, 0) }

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	before := b.counted()
	b.read += int64(n)
	if more := b.counted() - before; more > 0 && b.server.bodyBytes.Add(more) > largeBodies*b.server.opt.MaxBody {
		return n, errBodies
	}
	return n, err
}

func (b *countedBody) release() { b.server.bodyBytes.Add(-b.counted()) }
