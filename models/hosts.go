package models

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/gguf"
	"github.com/weft/weft/internal/mapped"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// compared is what the checksums of a checkpoint cover.
var compared = [...]string{"config.json", "the names, types or shapes of their tensors", "the values of their weights"}

// compareHosts fails, on every rank, unless all hosts hold the same checkpoint.
func compareHosts(ctx context.Context, ranks *mesh.Mesh, dir string, ckpt *checkpoint.Checkpoint, opt Options) error {
	return compareSums(ctx, ranks, "checkpoints", compared[:], func() ([]int64, error) { return checksums(dir, ckpt, opt.RandomWeights) })
}

// compareSums takes a checksum for each thing that is compared.
func compareSums(ctx context.Context, ranks *mesh.Mesh, of string, compared []string, sums func() ([]int64, error)) error {
	return ranks.Do(ctx, func(r *mesh.Rank) error {
		if core.Inside(r).Spans[core.All] == nil {
			return nil
		}
		own, err := sums()
		if err != nil {
			return err
		}
		scope := tensor.Enter(r)
		defer scope.Exit()
		x := tensor.FromLocal(r, own, tensor.Shape{r.Size(mesh.All), len(own)}, tensor.Shard(mesh.All, 0))
		all, err := tensor.Read[int64](ccl.AllGather(x, mesh.All))
		for i, sum := range all {
			if what := i % len(own); sum != all[what] {
				return fmt.Errorf("ranks 0 and %d hold different %s, which differ in %s: copy one folder to every host, or name a revision with @",
					i/len(own), of, compared[what])
			}
		}
		return err
	})
}

// A checksum reads about sampleBytes of the weights, in blocks. That is all of a
// small model, and some of every tensor of a large one.
const sampleBytes, blockBytes = 1 << 30, 64 << 10

func checksums(dir string, ckpt *checkpoint.Checkpoint, random bool) ([]int64, error) {
	table := crc32.MakeTable(crc32.Castagnoli)
	config, headers, values := crc32.New(table), crc32.New(table), crc32.New(table)
	var keys map[string]json.RawMessage // which leaves out their order and the spacing
	if err := ckpt.Config(&keys); err != nil {
		return nil, err
	}
	if err := json.NewEncoder(config).Encode(keys); err != nil {
		return nil, err
	}
	if !random {
		tensors, files, err := listTensors(dir, headers)
		if err != nil {
			return nil, err
		}
		defer files.Close()
		total := 0
		for _, t := range tensors {
			total += len(t.data)
		}
		for _, t := range tensors {
			t.file.Guard(func() {
				for stretch := range slices.Chunk(t.data, (1+total/sampleBytes)*blockBytes) {
					values.Write(stretch[:min(len(stretch), blockBytes)])
				}
			})
			if err := t.file.Release(t.data); err != nil {
				return nil, err
			}
		}
	}
	return []int64{int64(config.Sum32()), int64(headers.Sum32()), int64(values.Sum32())}, nil
}

type tensorBytes struct {
	data []byte
	file *mapped.File
}

// listTensors opens a checkpoint's files, and describes each tensor in the order of their names.
func listTensors(dir string, headers io.Writer) (tensors []tensorBytes, files io.Closer, err error) {
	if path, _ := gguf.Find(dir); path != "" {
		set, err := gguf.Open(path, false)
		if err != nil {
			return nil, nil, err
		}
		for _, t := range slices.SortedFunc(slices.Values(set.Tensors), func(a, b gguf.Tensor) int { return strings.Compare(a.Name, b.Name) }) {
			fmt.Fprintln(headers, t.Name, t.Type, t.Shape)
			tensors = append(tensors, tensorBytes{t.Data, t.Mapping})
		}
		return tensors, set, nil
	}
	set, err := safetensors.Open(dir)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range set.Names() {
		t, _ := set.Lookup(name)
		fmt.Fprintln(headers, name, t.DType, t.Shape)
		tensors = append(tensors, tensorBytes{t.Data, t.Mapping})
	}
	return tensors, set, nil
}
