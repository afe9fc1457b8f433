// Package checkpoint opens a Hugging Face model folder: its config, and its
// weights by name. A GGUF file opens as the folder that it was converted from.
//
// The files are mapped, not read. A weight is a [tensor.Host] over
// the mapping, so each rank touches only the slice that it keeps, and those
// pages are let go once they are copied. A file that is overwritten, cut short or
// replaced before then stops the rank that reads it, with an error that names it.
package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/gguf"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/internal/packed"
	"github.com/weft/weft/tensor"
)

// Checkpoint is an open folder. Ranks may share one.
type Checkpoint struct {
	*folder
	config string
	// renamed is the beginnings of names, and what the files have in their place.
	renamed [][2]string
}

// A folder is what a checkpoint shares with the text model inside it.
type folder struct {
	dir        string // or the first file of a GGUF model
	configPath string // for errors
	typ        dtype.Type
	tied       bool
	weights    source // nil if they are random, and the config says all about them

	quantization *packed.Config // or nil

	mu      sync.Mutex
	twins   map[[2]string]bool      // whether two tensors are equal, for those compared
	origins map[string]*core.Origin // of the weights that were asked for, so that each is one parameter
	total   int                     // their elements
}

// A source is files of weights, in some format.
type source interface {
	Names() []string
	Shape(name string) (shape []int, held bool)
	// Weight views a tensor that is held, and that the config implies to have a shape.
	Weight(name string, shape []int) (*core.Host, error)
	// Equal reports whether two tensors that are held have the same bytes.
	Equal(first, second string) bool
	Close() error
}

// Options adjusts [Open].
type Options struct {
	// RandomWeights makes up every weight that is asked for, so that only
	// config.json, or a GGUF file's header, is needed. It is for measuring speed.
	RandomWeights bool
	// Tied has the config read as if tie_word_embeddings were true, so that a model
	// that was saved without its head loads. Its logits then mean nothing.
	Tied bool
	// IgnoreAdapter opens the base model in a folder that also has an adapter.
	IgnoreAdapter bool
}

// Open checks a folder's config and the headers of its weight files. It refuses
// an adapter, and the keys that no family could obey, such as an is_causal of false.
//
// Dir may also be a GGUF file, or a folder that has one GGUF model and no safetensors.
func Open(dir string, opt Options) (*Checkpoint, error) {
	c := &Checkpoint{folder: &folder{dir: dir, tied: opt.Tied, twins: map[[2]string]bool{}, origins: map[string]*core.Origin{}}}
	file, err := gguf.Find(dir)
	switch {
	case err != nil:
	case file != "":
		err = c.openGGUF(file, opt.RandomWeights)
	default:
		if err = cmp.Or(opt.refuseAdapter(dir), c.readConfig()); err == nil && !opt.RandomWeights {
			c.weights, err = c.openSafetensors()
		}
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Fetch is [Open] for a folder or a Hugging Face name, such as "openai-community/gpt2"
// with an optional "@revision", or "org/name:Q4_K_M" for a GGUF file. It downloads
// what the Hugging Face cache lacks.
func Fetch(ctx context.Context, name string, opt Options) (*Checkpoint, error) {
	dir, err := hub.Fetch(ctx, name, hub.Options{SkipWeights: opt.RandomWeights})
	if err != nil {
		return nil, err
	}
	return Open(dir, opt)
}

// Close unmaps the files. Layers and tensors that were made from its weights
// are not affected, but the weights themselves must not be used again.
func (c *Checkpoint) Close() error {
	if c.weights == nil {
		return nil
	}
	return c.weights.Close()
}

// Has reports whether the files hold a tensor. With random weights, only a GGUF file does.
func (c *Checkpoint) Has(name string) bool {
	if c.weights == nil {
		return false
	}
	_, ok := c.weights.Shape(c.stored(name))
	return ok
}

// Names lists the tensors that the files hold, in order; see [Checkpoint.Has].
func (c *Checkpoint) Names() []string {
	if c.weights == nil {
		return nil
	}
	return c.visible(c.weights.Names())
}

// Shape is that of a tensor that the files hold, or else nil.
func (c *Checkpoint) Shape(name string) tensor.Shape {
	if !c.Has(name) {
		return nil
	}
	shape, _ := c.weights.Shape(c.stored(name))
	return append(tensor.Shape{}, shape...)
}

// Weight is the tensor of a name, which must have the given shape. One that is stored
// quantised reads as f32, and a linear layer keeps its codes. Call it inside a rank's function: if the checkpoint has no such
// tensor, it stops the rank, and the mesh returns an error that names it.
func (c *Checkpoint) Weight(name string, shape ...int) *tensor.Host {
	if c.weights == nil {
		return c.random(name, shape)
	}
	if !c.Has(name) {
		panic(core.Halt{Err: fmt.Errorf("%s has no tensor %s: check that config.json and the weights belong together", c.dir, c.stored(name))})
	}
	name = c.stored(name)
	h, err := c.weights.Weight(name, shape)
	if err != nil {
		panic(core.Halt{Err: err})
	}
	return c.named(name, h)
}

func (c *Checkpoint) named(name string, h *core.Host) *tensor.Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o := c.origins[name]; o == nil || !slices.Equal(o.Shape, h.Shape) {
		c.origins[name] = core.NewOrigin(name, h.Type, h.Shape)
		c.total += core.Product(h.Shape)
	}
	h.Source = c.origins[name].Whole()
	return core.Handle[tensor.Host](h)
}
