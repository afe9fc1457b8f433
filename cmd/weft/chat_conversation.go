package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/speed"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

const chatHelp = `/clear          forget the conversation
/retry          answer the last message again
/system [TEXT]  set the system message, or remove it
/think on|off   ask a reasoning model to think first, or not to
/help           show this
/exit           leave, as Ctrl-D does
Ctrl-C stops a reply. A line that ends in \ goes on in the next.`

// A conversation is one run of weft chat.
type conversation struct {
	command    *cobra.Command
	model      *models.Model
	tokenizer  *tokenizer.Tokenizer
	request    models.Request
	json       bool
	input      chatInput
	interrupts <-chan os.Signal

	system      string
	turns       []tokenizer.Message // the user's and the assistant's by turns
	interrupted time.Time
}

var errInterrupted = errors.New("interrupted")

// A mistake is an error after which a person can type something else.
type mistake struct{ error }

func (c *conversation) say(message any) { say(c.command.ErrOrStderr(), message) }

func (c *conversation) run() error {
	if c.input.attended {
		c.say("Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the commands")
	}
	for {
		text, err := c.next()
		if err == nil && strings.TrimSpace(text) != "" {
			err = c.obey(text)
		}
		if _, minor := errors.AsType[mistake](err); minor && c.input.attended {
			c.say(err)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// next waits for the user's next message.
func (c *conversation) next() (string, error) {
	undo, err := c.input.start()
	if err != nil {
		return "", err
	}
	defer undo()
	var text string
	read := make(chan error, 1)
	go func() {
		var err error
		text, err = c.input.read()
		read <- err
	}()
	for ctx := c.command.Context(); ; {
		select {
		case err := <-read:
			return text, err
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-c.model.Done():
			return "", c.model.Err()
		case <-c.interrupts:
			if !c.input.attended {
				return "", errInterrupted
			}
			fmt.Fprint(c.command.ErrOrStderr(), "\r\nCtrl-D leaves.\r\n"+chatPrompt)
		}
	}
}

// slashCommand does not match a path such as /etc/hosts.
var slashCommand = regexp.MustCompile(`(?s)^/([a-z?]+)(?:\s+(.*))?$`)

// thinkingSwitch is Qwen's variable or DeepSeek's, and not gpt-oss's field of a message.
var thinkingSwitch = regexp.MustCompile(`enable_thinking|(if|not|and) thinking\b`)

func (c *conversation) obey(text string) error {
	match := slashCommand.FindStringSubmatch(text)
	if match == nil {
		return c.answer(c.turns, text)
	}
	switch name, argument := match[1], strings.TrimSpace(match[2]); name {
	case "exit", "quit", "bye":
		return io.EOF
	case "help", "?":
		fmt.Fprintln(c.command.ErrOrStderr(), chatHelp)
	case "clear":
		c.turns = nil
	case "system":
		c.system = argument
	case "think":
		if argument != "on" && argument != "off" {
			return mistake{errors.New("write /think on or /think off")}
		}
		if !thinkingSwitch.MatchString(c.tokenizer.ChatTemplate(tokenizer.ChatOptions{})) {
			return mistake{errors.New("this model's chat template has no switch for thinking")}
		}
		c.request.Variables = map[string]any{"enable_thinking": argument == "on", "thinking": argument == "on"}
	case "retry":
		last := len(c.turns) - 2
		if last < 0 {
			return mistake{errors.New("there is no message to answer again")}
		}
		c.request.Seed++
		return c.answer(c.turns[:last], c.turns[last].Content)
	default:
		return mistake{fmt.Errorf("there is no command /%s: see /help, or start the message with a space", name)}
	}
	return nil
}

// fit returns the messages to send, and the earlier turns among them. If a quarter of the
// context is not left for the reply, it drops the older half of those: many at once,
// since every drop makes the model read the rest again.
func (c *conversation) fit(earlier []tokenizer.Message, text string) (messages, kept []tokenizer.Message) {
	room := c.model.Context() - min(c.model.Context()/4, cmp.Or(c.request.MaxTokens, c.model.Context()))
	for kept = earlier; ; kept = kept[(len(kept)+2)/4*2:] {
		messages = append(slices.Clone(kept), tokenizer.Message{Role: "user", Content: text})
		if c.system != "" {
			messages = slices.Insert(messages, 0, tokenizer.Message{Role: "system", Content: c.system})
		}
		_, err := c.tokenizer.EncodeChat(messages, tokenizer.ChatOptions{Limit: room, Variables: c.request.Variables})
		if len(kept) == 0 || !errors.Is(err, tokenizer.ErrTooLong) {
			return messages, kept
		}
	}
}

// answer changes the conversation only if the model replies.
func (c *conversation) answer(earlier []tokenizer.Message, text string) error {
	request := c.request
	var kept []tokenizer.Message
	request.Messages, kept = c.fit(earlier, text)
	result, err := c.generate(request, (len(earlier)-len(kept))/2)
	if errors.Is(err, models.ErrTooLong) {
		return mistake{fmt.Errorf("%w: send a shorter message, or start with a larger --context", err)}
	} else if _, bad := errors.AsType[*models.RequestError](err); bad {
		return mistake{err}
	} else if err != nil {
		return err
	}
	if result.Finish != "" || result.Text != "" {
		c.turns = append(slices.Clone(kept), tokenizer.Message{Role: "user", Content: text},
			tokenizer.Message{Role: "assistant", Content: result.Text, Reasoning: result.Reasoning})
	}
	if result.Finish == models.FinishLength && len(result.IDs) != request.MaxTokens {
		c.say(fmt.Sprintf("the reply filled the context of %d tokens: the next message drops the oldest turns, and /clear drops all", c.model.Context()))
	}
	if c.json {
		return printJSON(c.command, chatResult{runResult{result.PromptIDs, result.IDs, result.Text, result.Finish, speed.Of(result)}, result.Reasoning})
	}
	return nil
}

type chatResult struct {
	runResult
	Reasoning string `json:"reasoning"`
}

// generate shows a reply as it comes. One that Ctrl-C stopped has no Finish.
func (c *conversation) generate(request models.Request, dropped int) (models.Result, error) {
	ctx, cancel := context.WithCancelCause(c.command.Context())
	defer cancel(nil)
	stream, err := c.model.Generate(ctx, request)
	if err != nil {
		return models.Result{}, err
	}
	if dropped > 0 {
		c.say(fmt.Sprintf("the context is nearly full, so the model no longer sees the oldest turns (%d dropped)", dropped))
	}
	shown := make(chan error, 1)
	go func() { shown <- c.show(stream) }()
	select {
	case err = <-shown:
	case <-c.interrupts:
		cancel(errInterrupted)
		// Piped input may go on for long, so there a second Ctrl-C ends it.
		if err = <-shown; !c.input.attended && time.Since(c.interrupted) < 2*time.Second {
			err = errInterrupted
		}
		c.interrupted = time.Now()
	}
	result, failure := stream.Result()
	if errors.Is(context.Cause(ctx), errInterrupted) {
		failure = nil // that of the mesh, if any, is met at the prompt
	}
	return result, cmp.Or(err, failure)
}

// show writes the content to standard output, and the reasoning to standard error.
func (c *conversation) show(stream *models.Stream) error {
	stdout, stderr := c.command.OutOrStdout(), c.command.ErrOrStderr()
	if c.json {
		stdout, stderr = io.Discard, io.Discard
	}
	// A model's text must not command the terminal.
	content, reasoning := func(text string) string { return text }, func(text string) string { return text }
	if isTerminal(stdout) {
		content = printable
	}
	if isTerminal(stderr) {
		reasoning = func(text string) string { return "\x1b[2m" + printable(text) + "\x1b[0m" }
	}
	thinking := false
	endThinking := func() {
		if thinking {
			fmt.Fprint(stderr, "\n\n")
		}
		thinking = false
	}
	for token := range stream.Tokens() {
		if token.Reasoning != "" {
			thinking = true
			fmt.Fprint(stderr, reasoning(token.Reasoning))
		}
		if token.Text != "" {
			endThinking()
			if _, err := io.WriteString(stdout, content(token.Text)); err != nil {
				return err
			}
		}
	}
	endThinking()
	_, err := fmt.Fprintln(stdout)
	return err
}
