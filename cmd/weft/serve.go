package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

const keyVariable = "WEFT_API_KEY"

type serveFlags struct {
	sharedFlags
	adapter                                adapterFlags
	engine                                 engineFlags
	template                               templateFlag
	server                                 serve.Options
	host, maxBody                          string
	port                                   int
	noKey, randomWeights, generationConfig bool
}

func serveCommand() *cobra.Command {
	f := serveFlags{adapter: adapterFlags{names: true}}
	c := &cobra.Command{
		Use:   "serve [MODEL]",
		Short: "Answer OpenAI's protocol over HTTP",
		Long: "Answer OpenAI's protocol over HTTP: chats, completions and embeddings. MODEL is a folder or a Hugging Face name;\n" +
			"the default is " + defaultModel + ". SIGTERM or Ctrl-C lets open requests finish.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("serve takes one model, but got %d arguments", len(args))
			}
			return nil
		},
		RunE: f.run,
	}
	f.registerForModel(c)
	f.adapter.register(c)
	f.engine.register(c)
	f.template.register(c)
	flags := c.Flags()
	flags.StringVar(&f.host, "host", "127.0.0.1", "the address to listen on; any but loopback needs a key")
	flags.IntVar(&f.port, "port", 8000, "0 takes any that is free")
	flags.StringVar(&f.server.APIKey, "api-key", "", "the bearer token that clients must send (default: "+keyVariable+", which other users cannot see)")
	flags.BoolVar(&f.noKey, "no-api-key", false, "listen beyond loopback with no key")
	flags.StringSliceVar(&f.server.Hosts, "allow-host", nil, "a `NAME` that a request's Host or Origin may have, as behind a proxy; * allows any")
	flags.StringVar(&f.server.Name, "name", "", "what clients call the model (default: MODEL)")
	flags.BoolVar(&f.generationConfig, "generation-config", true, "take what a request leaves out from the checkpoint's generation config; if false, it is greedy")
	flags.IntVar(&f.server.MaxQueue, "max-queue", 1024, "sequences that may wait beyond --max-batch; more get a 429")
	flags.IntVar(&f.server.MaxConnections, "max-connections", 8192, "connections that are kept open")
	flags.StringVar(&f.maxBody, "max-body", "16MiB", "the largest request")
	flags.DurationVar(&f.server.ClientTimeout, "client-timeout", 30*time.Second, "the longest that a client may take to send a request, or stay behind a reply")
	flags.DurationVar(&f.server.Drain, "drain", 25*time.Second, "how long open requests may run after SIGTERM")
	flags.BoolVar(&f.randomWeights, "random-weights", false, "make the weights up, to measure speed; needs only config.json")
	return c
}

// parse completes the server's options, and checks them before any model is downloaded.
func (f *serveFlags) parse(c *cobra.Command) error {
	size, err := parseBytes("--max-body", f.maxBody)
	f.server.MaxBody = int64(size)
	if !f.generationConfig {
		f.server.Defaults = new(models.Request)
	}
	if !c.Flags().Changed("api-key") {
		f.server.APIKey = os.Getenv(keyVariable)
	}
	switch key := strings.TrimSpace(f.server.APIKey); {
	case err != nil:
		return err
	case key == "" && (f.server.APIKey != "" || c.Flags().Changed("api-key")): // as from a variable that was not set
		return errors.New("the API key is empty")
	case key != "" && f.noKey:
		return errors.New("--no-api-key cannot be combined with --api-key or " + keyVariable)
	case f.port < 0 || f.port > 65535:
		return fmt.Errorf("--port must be from 0 to 65535, not %d", f.port)
	case size < 1 || f.server.ClientTimeout <= 0 || f.server.Drain <= 0:
		return errors.New("--max-body, --client-timeout and --drain must be positive")
	default:
		f.server.APIKey = key
	}
	return cmp.Or(atLeastOne(c, "max-queue", "max-connections"), f.server.Check())
}

// guard sets who may ask at an address. Beyond loopback the key does that, as the names of this machine are unknown.
func (f *serveFlags) guard(address net.IP) error {
	switch {
	case address.IsLoopback():
		f.server.Hosts = append(f.server.Hosts, f.host)
	case f.server.APIKey == "" && !f.noKey:
		return fmt.Errorf("--host %q is open to other machines: give --api-key or %s, or waive it with --no-api-key", f.host, keyVariable)
	case f.server.Hosts == nil:
		f.server.Hosts = []string{serve.AnyHost}
	}
	return nil
}

// listen resolves a name once, so that it binds the very address that it guards.
func (f *serveFlags) listen() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(strings.Trim(f.host, "[]"), strconv.Itoa(f.port)))
	if err != nil {
		return nil, fmt.Errorf("--host: %w", err)
	}
	if err := f.guard(address.IP); err != nil {
		return nil, err
	}
	l, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another --host or --port", err)
	}
	return l, nil
}

func (f *serveFlags) run(c *cobra.Command, args []string) error {
	opt, err := f.options(c)
	if err = cmp.Or(err, f.parse(c), f.template.apply(&opt), f.adapter.apply(&opt)); err != nil {
		return err
	}
	model := defaultModel
	if len(args) == 1 {
		model = args[0]
	}
	f.engine.apply(&opt)
	opt.RandomWeights, f.server.Name = f.randomWeights, cmp.Or(f.server.Name, model)
	f.server.Logger = cmp.Or(opt.Mesh.Logger, newLogger(c, zap.ErrorLevel)) // or only a client would learn of a fault

	// A taken port should not cost a load. Until that ends, connections wait.
	var listener net.Listener
	if firstProcess() {
		if listener, err = f.listen(); err != nil {
			return err
		}
		defer listener.Close()
	}
	// A rank may get SIGTERM twice, from a supervisor and from its launcher. The second must not end the drain.
	repeated := make(chan os.Signal, 1)
	signal.Notify(repeated, syscall.SIGTERM)
	defer signal.Stop(repeated)
	return withModel(c, model, opt, func(c *cobra.Command, m *models.Model) error { return f.serve(c, m, listener) })
}

func (f *serveFlags) serve(c *cobra.Command, m *models.Model, l net.Listener) error {
	if _, err := m.Defaults(); err != nil && f.generationConfig {
		return fmt.Errorf("%w; --generation-config=false serves the model without it", err)
	}
	if _, err := m.Tokenizer(); err != nil && f.template != "" {
		return err
	} else if err != nil {
		say(c.ErrOrStderr(), err) // it still serves prompts of ids
	}
	server, err := serve.New(m, f.server)
	if err != nil {
		return err
	}
	metrics.ExposeMetadata(true) // which is a setting of the process, and so not the package's to make
	ready := serveResult{f.server.Name, "http://" + l.Addr().String() + "/v1"}
	if f.json {
		err = printJSON(c, ready)
	} else {
		_, err = fmt.Fprintf(c.OutOrStdout(), "serving %s at %s\n", ready.Model, ready.URL)
	}
	if err != nil {
		return err
	}
	return server.Serve(c.Context(), l)
}

type serveResult struct {
	Model string `json:"model"`
	URL   string `json:"url"`
}
