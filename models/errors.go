package models

import (
	"fmt"

	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/tokenizer"
)

// RequestError is a fault in a [Request] or an [Input], and not in the model.
type RequestError struct {
	// Field is the name of the field at fault, such as "TopP", or "N" for a number of samples.
	Field string
	Err   error
}

// Error is that of Err, which names the setting in plain words.
func (e *RequestError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *RequestError) Unwrap() error { return e.Err }

func badField(field, format string, args ...any) error {
	return &RequestError{field, fmt.Errorf(format, args...)}
}

var (
	// ErrTooLong is in the [RequestError] for an input that the context cannot hold.
	ErrTooLong = tokenizer.ErrTooLong
	// ErrNotFinite ends a request for which the model's logits are NaN or infinite.
	ErrNotFinite = engine.ErrNotFinite
)
