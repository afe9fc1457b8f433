package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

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

// folder finds where a checkpoint's file lies, in a clause of an error, which is no business of a
// client's. A folder's name may have spaces, so the clause loses all that comes before the file's own.
var folder = regexp.MustCompile(`^(chat template in ).*[/\\]|^.*[/\\]([^/\\]*\.(?:json|jinja|txt|gguf|safetensors)\b)`)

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
	clauses := strings.Split(err.Error(), ": ")
	for i, clause := range clauses {
		if input != params["Schema"] { // whose paths are the client's own
			clauses[i] = folder.ReplaceAllString(clause, "$1$2")
		}
	}
	e := &apiError{status: http.StatusBadRequest, param: input, message: input + ": " + strings.Join(clauses, ": ")}
	if errors.Is(err, models.ErrTooLong) {
		e.code = "context_length_exceeded"
	}
	return e
}

// explain says whose fault an error is. The words of the server's own, which may name its files and hosts, stay in the log.
func (s *Server) explain(ctx context.Context, err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	switch {
	case s.model.Err() != nil:
		return refusal(http.StatusServiceUnavailable, "model_stopped", "the model has stopped: the server's log has the cause")
	case errors.Is(context.Cause(ctx), errStopping):
		return errStopping
	case ctx.Err() != nil:
		return errGone
	case errors.Is(err, models.ErrNotFinite):
		return refusal(http.StatusInternalServerError, "not_finite", "the model computed values that are NaN or infinite")
	}
	return refusal(http.StatusInternalServerError, "", "the request failed: the server's log has the cause")
}
