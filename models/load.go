package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tokenizer"
)

// Options adjusts [Load]. The zero Options runs in float32 on the CPU's cores.
type Options struct {
	Mesh mesh.Config
	// Precision's activations default to float32 on a CPU, and on a GPU to the
	// checkpoint's type. Unless they are quantised, weights stay in the type that
	// they are stored in.
	Precision   layers.Precision
	Collectives ccl.Defaults

	// Context limits a prompt and its continuation together; see [Model.Context].
	// The default is the model's own limit, or 32,768 tokens if that is less.
	Context int
	// MaxBatch is how many requests run at once; more wait. The default is 32,
	// and the most is 4,096.
	MaxBatch int
	// CacheTokens is the KV cache that they share. A request waits until there
	// is room for all that it may generate. The default is room for MaxBatch
	// whole contexts, up to 32,768 tokens but at least one context.
	CacheTokens int

	// RandomWeights needs only config.json. It is for measuring speed.
	RandomWeights bool
	// Trace, if set, is given the mesh's trace by [Model.Close], in the process that
	// leads; see [mesh.Mesh.WriteTrace]. Set it in every process or in none.
	Trace io.Writer
	// Progress, if set, follows each download. A total of −1 is not yet known.
	Progress func(file string, done, total int64)
}

const (
	defaultTokens = 32768
	maxBatch      = 4096 // what a layers.Cache holds
)

// Model is a loaded model. It is safe for concurrent use.
type Model struct {
	engine              *engine
	context, vocabulary int
	endIDs              []int
	tokenizer           func() (*tokenizer.Tokenizer, error)
}

// Load opens a mesh and loads a model onto it. The name is a folder, or a
// Hugging Face name such as "openai-community/gpt2" with an optional
// "@revision". Downloads go to the Hugging Face cache, and honour HF_HOME,
// HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE. The context covers loading only.
func Load(ctx context.Context, name string, opt Options) (_ *Model, err error) {
	if opt.Context < 0 || opt.MaxBatch < 0 || opt.CacheTokens < 0 {
		return nil, errors.New("the context, the batch size and the cache size must not be negative")
	}
	if opt.MaxBatch > maxBatch {
		return nil, fmt.Errorf("a batch has at most %d requests, not %d", maxBatch, opt.MaxBatch)
	}
	opt.Mesh.Trace = opt.Trace != nil
	// The mesh comes first: a missing GPU should not cost a download.
	ranks, err := mesh.Open(ctx, opt.Mesh)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			// Other hosts may have found nothing wrong, and learn the cause this way.
			_ = ranks.Do(ctx, func(*mesh.Rank) error { return err })
			err = errors.Join(err, ranks.Close())
		}
	}()
	dir, err := hub.Fetch(ctx, name, hub.Options{SkipWeights: opt.RandomWeights, Accept: hasFamily, Progress: opt.Progress})
	if err != nil {
		return nil, err
	}
	m := &Model{tokenizer: sync.OnceValues(func() (*tokenizer.Tokenizer, error) { return loadTokenizer(dir) })}
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { _, _ = m.tokenizer() }) // its error waits for whoever needs text

	ckpt, err := checkpoint.Open(dir, checkpoint.Options{RandomWeights: opt.RandomWeights})
	if err != nil {
		return nil, err
	}
	defer ckpt.Close()
	if m.endIDs, err = readEndIDs(ckpt); err != nil {
		return nil, err
	}
	if err := compareHosts(ctx, ranks, dir, ckpt, opt); err != nil {
		return nil, err
	}
	workers, err := loadWorkers(ctx, ranks, ckpt, opt)
	if err != nil {
		return nil, err
	}
	own := workers[ranks.LocalRanks()[0]]
	m.context, m.vocabulary = own.config.Context, own.network.Vocabulary()
	m.engine = startEngine(ranks, workers, opt)
	return m, nil
}

func loadWorkers(ctx context.Context, ranks *mesh.Mesh, ckpt *checkpoint.Checkpoint, opt Options) ([]*worker, error) {
	build, err := findFamily(ckpt)
	if err != nil {
		return nil, err
	}
	cache, err := rehearse(ctx, build, ckpt, opt)
	if err != nil {
		return nil, err
	}
	if opt.Mesh.Device == mesh.CUDA {
		opt.Precision.Activations = cmp.Or(opt.Precision.Activations, ckpt.Type())
	}
	workers := make([]*worker, ranks.Size())
	return workers, ranks.Do(ctx, func(r *mesh.Rank) error {
		ccl.SetDefaults(r, opt.Collectives)
		network, err := build(r, ckpt, opt.Precision)
		if err != nil {
			return err
		}
		workers[r.Index(mesh.All)] = newWorker(r, network, cache)
		return nil
	})
}

// rehearse builds the network where nothing is allocated or copied, and sizes
// its cache. A config that does not fit the files then fails at once, and as the
// checkpoint's fault, where on the mesh it would be the quickest rank's.
func rehearse(ctx context.Context, build family, ckpt *checkpoint.Checkpoint, opt Options) (layers.CacheConfig, error) {
	var network Network
	err := mesh.Run(ctx, mesh.Config{Device: mesh.Meta, Private: true}, func(r *mesh.Rank) (err error) {
		network, err = build(r, ckpt, opt.Precision)
		return err
	})
	switch {
	case err == nil:
		return opt.cache(network.Context())
	case ctx.Err() != nil:
		return layers.CacheConfig{}, context.Cause(ctx)
	}
	return layers.CacheConfig{}, cmp.Or(errors.Unwrap(err), err) // without the rank's number
}

func (o Options) cache(limit int) (layers.CacheConfig, error) {
	c := layers.CacheConfig{Context: cmp.Or(o.Context, min(limit, defaultTokens)), Sequences: cmp.Or(o.MaxBatch, 32)}
	// Left at 0, it is every context rounded up to whole pages.
	if c.Tokens = o.CacheTokens; c.Tokens == 0 && c.Context*c.Sequences > defaultTokens {
		c.Tokens = max(c.Context, defaultTokens)
	}
	switch {
	case limit < 1:
		return c, fmt.Errorf("config.json gives the model a context of %d tokens", limit)
	case c.Context > limit:
		return c, fmt.Errorf("a context of %d tokens was asked for, but the model's is %d", c.Context, limit)
	case c.Tokens != 0 && c.Tokens < c.Context:
		return c, fmt.Errorf("a cache of %d tokens cannot hold a context of %d", c.Tokens, c.Context)
	}
	return c, nil
}

// errNoTokenizer is not fatal: a prompt of ids needs none.
var errNoTokenizer = errors.New("the model has no tokenizer.json, so the prompt must be token ids")

func loadTokenizer(dir string) (*tokenizer.Tokenizer, error) {
	t, err := tokenizer.Load(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoTokenizer
	}
	return t, err
}

// idList is one id or a list of them.
type idList []int

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int)(l))
}

// readEndIDs joins the end-of-sequence ids of both configs.
func readEndIDs(ckpt *checkpoint.Checkpoint) ([]int, error) {
	var model, generation struct {
		IDs idList `json:"eos_token_id"`
	}
	err := cmp.Or(ckpt.Config(&model), ckpt.GenerationConfig(&generation))
	return append(model.IDs, generation.IDs...), err
}

// Context is the most tokens that a prompt and its continuation can have,
// not counting the last one generated, which the model never reads.
func (m *Model) Context() int { return m.context }

// Vocabulary is the number of token ids.
func (m *Model) Vocabulary() int { return m.vocabulary }

// Tokenizer is the model's tokenizer, or the reason why it has none.
func (m *Model) Tokenizer() (*tokenizer.Tokenizer, error) { return m.tokenizer() }

// Leads reports whether this process supplies the requests. Under a launcher
// only the one with rank 0 does. In the others every request ends at once with
// an empty result, while their ranks serve rank 0's.
func (m *Model) Leads() bool { return m.engine.leads }

// Close ends the requests in flight with [mesh.ErrClosed], and frees the model.
// In a process that does not lead, it first waits for the leader's Close, and
// returns the cause if the mesh fails instead.
func (m *Model) Close() error { return m.engine.close() }
