package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/weft/weft/models"
)

// An apiError is a failure as the client is told of it.
type apiError struct {
	status               int
	param, code, message string
}

func (e *apiError) Error() string { return e.message }

// invalid is a fault in a parameter, whose name starts the message.
func invalid(param, format string, args ...any) *apiError {
	return &apiError{status: http.StatusBadRequest, param: param, message: param + " " + fmt.Sprintf(format, args...)}
}

func refusal(status int, code, format string, args ...any) *apiError {
	return &apiError{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

// statusGone is nginx's, for the log and the metrics. No client is there to read it.
const statusGone = 499

var (
	errGone     = refusal(statusGone, "client_gone", "the client left, or stopped reading")
	errStopping = refusal(http.StatusServiceUnavailable, "shutting_down", "the server is shutting down")
)

// body has OpenAI's shape, in which a param or code that does not apply is null.
func (e *apiError) body() any {
	kind := "invalid_request_error"
	if e.status == http.StatusTooManyRequests {
		kind = "rate_limit_error"
	} else if e.status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return map[string]any{"error": map[string]any{"message": e.message, "type": kind, "param": orNull(e.param), "code": orNull(e.code)}}
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// params is the protocol's name for each field of a [models.Request] that is not the prompt.
var params = map[string]string{
	"MaxTokens": "max_tokens", "Temperature": "temperature", "TopK": "top_k", "TopP": "top_p", "MinP": "min_p",
	"Stop": "stop", "StopIDs": "stop_token_ids", "Bias": "logit_bias", "LogProbs": "logprobs", "TopLogProbs": "top_logprobs",
	"RepetitionPenalty": "repetition_penalty", "PresencePenalty": "presence_penalty", "FrequencyPenalty": "frequency_penalty",
	"Schema": "response_format", "Tools": "tools", "ToolChoice": "tool_choice", "Variables": "chat_template_kwargs", "CacheSalt": "cache_salt",
	"IgnoreEOS": "ignore_eos", "N": "n", "PromptName": "prompt_name",
}

// blame turns the model's refusal of a request into the protocol's. Input is the parameter that held its prompt.
func blame(err error, input string) error {
	bad, ok := errors.AsType[*models.RequestError](err)
	switch {
	case errors.Is(err, models.ErrEncoder):
		input = "model"
	case !ok:
		return err
	case params[bad.Field] != "":
		input = params[bad.Field]
	}
	e := &apiError{status: http.StatusBadRequest, param: input, message: input + ": " + err.Error()}
	if errors.Is(err, models.ErrTooLong) {
		e.code = "context_length_exceeded"
	}
	return e
}

// explain says whose fault an error is.
func (s *Server) explain(ctx context.Context, err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	switch {
	case s.model.Err() != nil:
		return refusal(http.StatusServiceUnavailable, "model_stopped", "the model has stopped: %v", s.model.Err())
	case errors.Is(context.Cause(ctx), errStopping):
		return errStopping
	case ctx.Err() != nil:
		return errGone
	}
	return refusal(http.StatusInternalServerError, "", "%v", err)
}
