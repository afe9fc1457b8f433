// Package hub turns a model argument into a local folder, or a GGUF file.
//
// A folder is used as it is. A Hugging Face name is downloaded into the cache
// that Python's huggingface_hub uses, so each finds the other's files. Only
// the configuration, the tokenizer, the safetensors weights and the modules of
// sentence-transformers are fetched, all from one commit, and a file appears only once it has been checked.
// A name with a tag, org/name:Q4_K_M, fetches just that GGUF model.
// Any number of processes may fetch the same model at once.
//
// A cached model starts without touching the network, and so stays at the
// commit it was first fetched at. To move on, name a commit (org/name@commit),
// or delete models--org--name/refs/main in the cache: the next fetch then
// downloads just the files that changed. A download by Python moves it too.
// If Python fetched only some of the files, the hub is asked once for the rest.
// Where it cannot be, the lack of a file that most models have is an error.
//
// The environment is read as huggingface_hub reads it, and a failed request is
// repeated after the same pauses; docs/downloads.md has both.
package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/weft/weft/internal/gguf"
)

// Options adjusts a [Fetch].
type Options struct {
	// SkipWeights fetches only the configuration and the tokenizer, which
	// for a GGUF model are its files' headers.
	SkipWeights bool

	// Adapter takes a repository that has an adapter_config.json as an adapter: its
	// weights are fetched in the place of a model's, and Accept is not called.
	Adapter bool

	// Accept, if set, sees the folder before any weights are downloaded into
	// it, and stops the fetch by returning an error.
	Accept func(dir string) error

	// Unknown, if set, is told of each optional file that is not cached, where the hub
	// could not be asked whether the model has it.
	Unknown func(file string)

	// Progress, if set, is called on Fetch's goroutine as a file's bytes
	// arrive, last with done equal to total. Files come one after another,
	// and cached ones are not reported. A total of -1 is not yet known.
	Progress func(file string, done, total int64)
}

// Fetch returns a folder that holds the model, which is an existing folder or
// a Hugging Face name: org/name or name, optionally followed by @revision.
// For a GGUF file, or a name followed by :tag, it returns the model's first file.
func Fetch(ctx context.Context, model string, opt Options) (dir string, err error) {
	info, err := os.Stat(model)
	switch {
	case err == nil && info.IsDir():
		return model, nil
	case err == nil:
		if file, _ := gguf.Find(model); file != "" {
			return file, nil
		}
		return "", fmt.Errorf("%s is a file, but not a GGUF one: give the folder that holds the model's %s", model, configFile)
	case errors.Is(err, os.ErrPermission) && looksLikePath(model):
		return "", err
	}
	name, err := parseName(model)
	if err != nil {
		return "", err
	}
	env, err := readSettings()
	if err == nil {
		dir, err = fetch(ctx, env, name, opt)
	}
	if err != nil {
		return "", fmt.Errorf("model %s: %w", model, err)
	}
	return dir, nil
}

func fetch(ctx context.Context, env settings, name modelName, opt Options) (string, error) {
	if name.tag != "" {
		return fetchGGUF(ctx, env, name, opt)
	}
	store := newCache(env.cacheDir, name.repo)
	cached, lack := store.lookup(name.revision, opt.SkipWeights)
	adapter, isAdapter, adapterLack := store.lookupAdapter(name.revision)
	if isAdapter = isAdapter && opt.Adapter; isAdapter {
		lack = adapterLack
	}
	switch {
	case lack == nil && isAdapter:
		return adapter.dir(), nil
	case lack == nil:
		return cached.dir(), supplement(ctx, env, name.repo, cached, opt)
	case env.offline != "":
		return "", env.notCached(lack)
	}

	remote, err := newClient(env, name.repo)
	if err != nil {
		return "", err
	}
	defer remote.close()
	config, err := remote.describe(ctx, name.revision, configFile)
	if errors.Is(err, errNotFound) {
		if adapter, fault := remote.describeOnce(ctx, name.revision, adapterFile); fault == nil && opt.Adapter {
			config, err = adapter, nil
		} else if fault == nil {
			return "", fmt.Errorf("it is an adapter (%s), where a whole model is needed: give its base model, or merge it", adapterFile)
		}
	}
	if errors.Is(err, errNotFound) {
		if err := remote.offerGGUF(ctx, name.revision); err != nil {
			return "", err
		}
		return "", fmt.Errorf("no such folder, and %s has no such model with a %s at revision %q: check the name", remote.host(), configFile, name.revision)
	}
	if err != nil {
		return "", err
	}

	d := downloader{remote: remote, snapshot: snapshot{store, config.commit}, progress: opt.Progress}
	if err := d.fill(ctx, config, opt); err != nil {
		return "", err
	}
	// The ref comes last, so that it never leads to a half-filled snapshot.
	if name.revision != config.commit {
		if err := store.writeRef(name.revision, config.commit); err != nil {
			return "", cacheFault(err)
		}
	}
	return d.snapshot.dir(), nil
}

func (env settings) notCached(lack error) error {
	return fmt.Errorf("%[1]s is set, and it is not cached in %[2]s (%[3]w): unset %[1]s to download it", env.offline, env.cacheDir, lack)
}

// supplement seeks the optional files that a snapshot has no word on. It does so
// at the snapshot's commit, so that its weights stay good.
func supplement(ctx context.Context, env settings, repo string, cached snapshot, opt Options) error {
	found := cached.survey()
	// Without its weights a model gives no answer that a missing file could change.
	needed := len(found.missing) > 0 && !opt.SkipWeights
	incomplete := func(cause error) error {
		return fmt.Errorf("the cache lacks %s, and %w; to run with just the files that are there, give the folder %s",
			strings.Join(found.missing, ", "), cause, cached.dir())
	}
	unknown := func() {
		for _, file := range found.unlikely {
			if opt.Unknown != nil && !cached.isWhole() {
				opt.Unknown(file)
			}
		}
	}
	switch {
	case env.offline != "" && needed:
		return incomplete(fmt.Errorf("%s is set: unset it for one run", env.offline))
	case env.offline != "" || found.settled():
		unknown()
		return nil
	}

	remote, err := newClient(env, repo)
	if err != nil {
		return err
	}
	defer remote.close()
	describe := remote.describeOnce
	if needed {
		describe = remote.describe
	}
	config, err := describe(ctx, cached.commit, configFile)
	switch {
	case err == nil:
		return downloader{remote: remote, snapshot: cached, progress: opt.Progress}.fill(ctx, config, opt)
	case !needed || ctx.Err() != nil:
		unknown()
		return ctx.Err()
	case errors.Is(err, errNotFound):
		err = fmt.Errorf("%s does not have that commit", remote.host())
	}
	return incomplete(fmt.Errorf("the hub failed: %w", err))
}
