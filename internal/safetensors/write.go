package safetensors

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Writer fills a folder with a model's tensors, whose sizes are known beforehand.
type Writer struct {
	files []*os.File
	sinks map[string]io.Writer
}

// Bytes is the size of the tensor's data, by its type and shape.
func (t *Tensor) Bytes() int {
	bits := dtypeBits[t.DType]
	for _, size := range t.Shape {
		bits *= size
	}
	return bits / 8
}

// Create writes the headers for tensors that have a Name, a DType and a Shape, in files
// of up to about so many bytes, and an index if there are several.
func Create(dir string, tensors []Tensor, fileBytes int) (*Writer, error) {
	shards, size, total := [][]Tensor{nil}, 0, 0
	for _, t := range tensors {
		if size > 0 && size+t.Bytes() > fileBytes {
			shards, size = append(shards, nil), 0
		}
		shards[len(shards)-1], size, total = append(shards[len(shards)-1], t), size+t.Bytes(), total+t.Bytes()
	}
	w, places := &Writer{sinks: map[string]io.Writer{}}, map[string]string{}
	for i, shard := range shards {
		name := singleName
		if len(shards) > 1 {
			name = fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(shards))
		}
		if err := w.createFile(filepath.Join(dir, name), shard); err != nil {
			return nil, errors.Join(err, w.Close())
		}
		for _, t := range shard {
			places[t.Name] = name
		}
	}
	if len(shards) == 1 {
		return w, nil
	}
	index, _ := json.MarshalIndent(map[string]any{"metadata": map[string]int{"total_size": total}, "weight_map": places}, "", "  ")
	if err := os.WriteFile(filepath.Join(dir, indexName), index, 0o666); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// CreateFile is Create for one file of any name.
func CreateFile(path string, tensors []Tensor) (*Writer, error) {
	w := &Writer{sinks: map[string]io.Writer{}}
	if err := w.createFile(path, slices.Clone(tensors)); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// createFile puts the widest types first, which aligns every tensor.
func (w *Writer) createFile(path string, tensors []Tensor) error {
	slices.SortStableFunc(tensors, func(a, b Tensor) int { return dtypeBits[b.DType] - dtypeBits[a.DType] })
	entries, end := map[string]any{"__metadata__": map[string]string{"format": "pt"}}, 0
	for _, t := range tensors {
		entries[t.Name], end = entry{DType: t.DType, Shape: append(naturals{}, t.Shape...), Offsets: naturals{end, end + t.Bytes()}}, end+t.Bytes()
	}
	header, _ := json.Marshal(entries)
	header = append(header, bytes.Repeat([]byte{' '}, -len(header)&7)...)
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w.files, end = append(w.files, file), 8+len(header)
	for _, t := range tensors {
		w.sinks[t.Name], end = io.NewOffsetWriter(file, int64(end)), end+t.Bytes()
	}
	_, err = file.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
	return err
}

// Append writes the next bytes of a tensor.
func (w *Writer) Append(name string, data []byte) error {
	_, err := w.sinks[name].Write(data)
	return err
}

// Copy writes all of a tensor from another file, and keeps little of it resident.
func (w *Writer) Copy(ctx context.Context, t Tensor) error {
	var copied []byte
	for chunk := range slices.Chunk(t.Data, 8<<20) {
		t.Mapping.Guard(func() { copied = append(copied[:0], chunk...) })
		if err := cmp.Or(context.Cause(ctx), t.Mapping.Release(chunk), w.Append(t.Name, copied)); err != nil {
			return err
		}
	}
	return nil
}

// Close waits until the files are on the disk.
func (w *Writer) Close() (err error) {
	for _, file := range w.files {
		err = errors.Join(err, file.Sync(), file.Close())
	}
	return err
}
