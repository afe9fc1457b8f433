package traffic

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// Form is how a prompt is sent.
type Form string

// Ids have an exact length and need no tokenizer. In the other forms a common word stands for each.
const (
	IDs  Form = "ids"
	Text Form = "text"
	Chat Form = "chat"
)

var words = strings.Fields(`time year people way day man thing woman life child world school state family student group
	country problem hand part place case week company system program question work number night point home water room
	mother area money story fact month lot right study book eye job word business issue side kind head house service friend`)

// Client speaks OpenAI's protocol to one server.
type Client struct {
	Model, Key  string
	Form        Form
	Temperature float64
	// IgnoreEOS makes every reply full length. It is not in OpenAI's own protocol.
	IgnoreEOS bool

	base *url.URL
	http http.Client
}

// NewClient takes a server's address, or the URL that its paths are under, and keeps so many connections to it.
func NewClient(address string, connections int) (*Client, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the server's URL must look like http://HOST:PORT or https://HOST/v1")
	}
	if strings.Trim(base.Path, "/") == "" {
		base.Path = "/v1"
	}
	return &Client{Form: IDs, IgnoreEOS: true, base: base, http: http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: connections, DisableCompression: true},
		// The load goes only where it was aimed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close drops its connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func (c *Client) do(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.Key)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 4096)) // the status is enough
		return nil, fmt.Errorf("%s answered %s: %s", request.URL.Redacted(), response.Status, complaint(text))
	}
	return response.Body, nil
}

// complaint is an error's message, or failing that the start of its text. It is quoted, as it goes to a terminal.
func complaint(text []byte) string {
	var body struct{ Error struct{ Message string } }
	_ = json.Unmarshal(text, &body)
	return fmt.Sprintf("%.250q", cmp.Or(body.Error.Message, string(bytes.TrimSpace(text))))
}

// FirstModel is the name that the server lists first.
func (c *Client) FirstModel(ctx context.Context) (string, error) {
	body, err := c.do(ctx, http.MethodGet, "models", nil)
	if err != nil {
		return "", err
	}
	defer body.Close()
	var list struct{ Data []struct{ ID string } }
	if json.NewDecoder(io.LimitReader(body, maxEvent)).Decode(&list) != nil || len(list.Data) == 0 {
		return "", errors.New("the server lists no model")
	}
	return list.Data[0].ID, nil
}

// Send is a [Sender].
func (c *Client) Send(ctx context.Context, prompt []int, maxTokens int, arrived func()) (Usage, error) {
	path, request := "completions", map[string]any{
		"model": c.Model, "max_tokens": maxTokens, "temperature": c.Temperature,
		"stream": true, "stream_options": map[string]bool{"include_usage": true},
	}
	if c.IgnoreEOS {
		request["ignore_eos"] = true
	}
	switch c.Form {
	case IDs:
		request["prompt"] = prompt
	case Text:
		request["prompt"] = spell(prompt)
	case Chat:
		path, request["messages"] = "chat/completions", []map[string]string{{"role": "user", "content": spell(prompt)}}
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return Usage{}, err
	}
	body, err := c.do(ctx, http.MethodPost, path, encoded)
	if err != nil {
		return Usage{}, err
	}
	defer body.Close()
	return readStream(body, arrived)
}

func spell(ids []int) string {
	text := make([]string, len(ids))
	for i, id := range ids {
		text[i] = words[id%len(words)]
	}
	return strings.Join(text, " ")
}

const maxEvent = 16 << 20

type event struct {
	Choices []struct {
		Text  *string
		Delta struct {
			Content, Reasoning string
			ReasoningContent   string     `json:"reasoning_content"`
			ToolCalls          []struct{} `json:"tool_calls"`
		}
		Finish string `json:"finish_reason"`
	}
	Usage *struct {
		Prompt  int `json:"prompt_tokens"`
		Output  int `json:"completion_tokens"`
		Details struct {
			Cached int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
	Error any
}

// readStream reads to the body's end, so that the connection is used again.
func readStream(body io.Reader, arrived func()) (usage Usage, err error) {
	lines, finished := bufio.NewScanner(body), false
	for lines.Buffer(nil, maxEvent); lines.Scan(); {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if data = bytes.TrimSpace(data); !ok || string(data) == "[DONE]" {
			continue
		}
		var e event
		if json.Unmarshal(data, &e) != nil || e.Error != nil {
			return usage, fmt.Errorf("the stream ended with %s", complaint(data))
		}
		if e.Usage != nil {
			usage = Usage{e.Usage.Prompt, e.Usage.Details.Cached, e.Usage.Output}
		}
		for _, c := range e.Choices {
			// A token may have no text, but an event that only opens or ends the reply is no token.
			d := c.Delta
			if c.Text != nil && (*c.Text != "" || c.Finish == "") || d.Content+d.Reasoning+d.ReasoningContent != "" || len(d.ToolCalls) > 0 {
				arrived()
			}
			finished = finished || c.Finish != ""
		}
	}
	if lines.Err() == nil && !finished {
		return usage, errors.New("the reply is not a stream that ends with a finish_reason")
	}
	return usage, lines.Err()
}
