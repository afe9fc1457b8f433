package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/internal/safetensors"
)

const (
	configFile          = "config.json"
	adapterFile         = "adapter_config.json"
	generationFile      = "generation_config.json"
	tokenizerFile       = "tokenizer.json"
	tokenizerConfigFile = "tokenizer_config.json"
	templateFile        = "chat_template.jinja"
	toolTemplateFile    = "additional_chat_templates/tool_use.jinja"
	vocabFile           = "vocab.json"
	mergesFile          = "merges.txt"
	wordPieceFile       = "vocab.txt"
	weightsFile         = "model.safetensors"
	indexFile           = "model.safetensors.index.json"
)

// optionalFiles yields those that are read if the model has them. Whether the
// later ones are depends on the snapshot as it is by then.
func (s snapshot) optionalFiles(yield func(string) bool) {
	for _, file := range []string{
		adapterFile, generationFile, tokenizerFile, tokenizerConfigFile, "special_tokens_map.json", "added_tokens.json", templateFile,
	} {
		if !yield(file) {
			return
		}
	}
	if s.has(templateFile) && !yield(toolTemplateFile) {
		return
	}
	if s.has(tokenizerFile) || yield(vocabFile) && yield(mergesFile) && (s.has(vocabFile) || yield(wordPieceFile)) {
		s.embeddingFiles(yield)
	}
}

// fill downloads what the snapshot lacks. The weights come last, so a snapshot
// that has them has everything.
func (d downloader) fill(ctx context.Context, config remoteFile, opt Options) error {
	if !d.snapshot.has(config.name) {
		if err := d.download(ctx, config); err != nil {
			return err
		}
	}
	d.tagsAreHashes = config.hashesToTag(ctx, d.snapshot.path(config.name))
	for file := range d.snapshot.optionalFiles {
		if _, err := d.obtain(ctx, file); err != nil {
			return err
		}
	}
	if opt.Adapter && d.snapshot.has(adapterFile) {
		return d.fillAdapter(ctx)
	} else if opt.SkipWeights {
		return nil
	}
	if opt.Accept != nil {
		if err := opt.Accept(d.snapshot.dir()); err != nil {
			return err
		}
	}
	return d.fillWeights(ctx)
}

func (d downloader) fillWeights(ctx context.Context) error {
	if !d.snapshot.has(indexFile) || d.snapshot.has(weightsFile) {
		if found, err := d.obtain(ctx, weightsFile); found || err != nil {
			return err
		}
	}
	found, err := d.obtain(ctx, indexFile)
	if err != nil {
		return err
	}
	if !found {
		return d.explainNoWeights(ctx)
	}
	shards, err := readShardNames(d.snapshot.path(indexFile))
	if err != nil {
		return err
	}
	for _, shard := range shards {
		if found, err = d.obtain(ctx, shard); err != nil {
			return err
		}
		if !found {
			return fmt.Errorf("%s names %q, which %s does not have: choose another revision", indexFile, shard, d.remote.host())
		}
	}
	return nil
}

// obtain puts a file in the snapshot, or records that the commit lacks it.
func (d downloader) obtain(ctx context.Context, file string) (found bool, err error) {
	if d.snapshot.has(file) {
		return true, nil
	}
	remote, err := d.remote.describe(ctx, d.snapshot.commit, file)
	if errors.Is(err, errNotFound) {
		d.snapshot.markAbsent(file)
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, d.download(ctx, remote)
}

func (d downloader) explainNoWeights(ctx context.Context) error {
	for _, file := range []string{"pytorch_model.bin", "pytorch_model.bin.index.json"} {
		if _, err := d.remote.describe(ctx, d.snapshot.commit, file); err == nil {
			return fmt.Errorf("it has only .bin weights (%s): convert them to safetensors with transformers' save_pretrained, and give that folder", file)
		}
	}
	if err := d.remote.offerGGUF(ctx, d.snapshot.commit); err != nil {
		return err
	}
	return fmt.Errorf("it has no %s or %s: choose a model with safetensors weights", weightsFile, indexFile)
}

// readShardNames returns the files that an index names, sorted.
func readShardNames(path string) ([]string, error) {
	fileOf, err := safetensors.ReadIndex(path)
	if err != nil {
		return nil, err
	}
	shards := slices.Compact(slices.Sorted(maps.Values(fileOf)))
	for _, shard := range shards {
		if !staysInside(shard) {
			return nil, fmt.Errorf("%s names %q, which is outside the model's folder: do not use this model", indexFile, shard)
		}
	}
	return shards, nil
}
