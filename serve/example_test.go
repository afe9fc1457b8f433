package serve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"

	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

func serveUntil(ctx context.Context, m *models.Model, l net.Listener) error {
	server, err := serve.New(m, serve.Options{Name: "tiny"})
	if err != nil {
		return err
	}
	return server.Serve(ctx, l) // or mount it, as an http.Handler
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	m, err := models.Load(ctx, "../models/testdata/llama", models.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer m.Close()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	served := make(chan error)
	go func() { served <- serveUntil(ctx, m, l) }()

	response, err := http.Post("http://"+l.Addr().String()+"/v1/chat/completions", "application/json",
		strings.NewReader(`{"model": "tiny", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 3, "ignore_eos": true}`))
	if err != nil {
		log.Panic(err)
	}
	defer response.Body.Close()
	var reply struct {
		Choices []struct {
			Finish string `json:"finish_reason"`
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		log.Panic(err)
	}
	stop()
	fmt.Println(reply.Choices[0].Finish, <-served)
	// Output: length <nil>
}
