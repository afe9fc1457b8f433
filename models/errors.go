package models

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/tokenizer"
)

// RequestError is a fault in a [Request], an [Input] or an [EmbedRequest], or something that it
// asks and the model cannot do. The model is unharmed.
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

// blame makes an error a field's, unless it is nil or only says that ctx has ended.
func blame(ctx context.Context, field string, err error) error {
	if err == nil || errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)) {
		return err
	}
	return &RequestError{field, err}
}

var (
	// ErrTooLong is in the [RequestError] for an input that the context cannot hold.
	ErrTooLong = tokenizer.ErrTooLong
	// ErrNotFinite ends a request for which the model's logits are NaN or infinite.
	ErrNotFinite = engine.ErrNotFinite
)
