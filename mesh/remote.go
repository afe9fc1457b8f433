package mesh

import (
	"context"
	"errors"
	"slices"
)

// kinds are the errors that keep their identity from process to process.
var kinds = [...]error{nil, ErrMisuse, ErrTimeout, ErrClosed, context.Canceled, context.DeadlineExceeded}

// remoteError is a cause that arose in another process.
type remoteError struct {
	text string
	kind error
}

func (e remoteError) Error() string { return e.text }

func (e remoteError) Unwrap() error { return e.kind }

func decodeCause(encoded []byte) error { return remoteError{string(encoded[1:]), kinds[encoded[0]]} }

func encodeCause(err error) []byte {
	kind := slices.IndexFunc(kinds[:], func(kind error) bool { return errors.Is(err, kind) })
	return append([]byte{byte(max(kind, 0))}, err.Error()...)
}
