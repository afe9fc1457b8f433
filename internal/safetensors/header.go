package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/weft/weft/internal/textfile"
)

const (
	lengthBytes    = 8
	maxHeaderBytes = 32 << 20 // the format's 100 MB take seconds to read
	maxTensors     = 1 << 17  // in one file
	maxNameBytes   = 1024
	maxDims        = 64
)

// dtypeBits is the width of each type that the format defines.
var dtypeBits = map[string]int{
	"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6,
	"BOOL": 8, "U8": 8, "I8": 8,
	"F8_E4M3": 8, "F8_E5M2": 8, "F8_E8M0": 8, "F8_E4M3FNUZ": 8, "F8_E5M2FNUZ": 8,
	"U16": 16, "I16": 16, "F16": 16, "BF16": 16,
	"U32": 32, "I32": 32, "F32": 32,
	"U64": 64, "I64": 64, "F64": 64, "C64": 64,
}

// entry is what a header says about one tensor.
type entry struct {
	name    string
	DType   string   `json:"dtype"`
	Shape   naturals `json:"shape"`
	Offsets naturals `json:"data_offsets"`
}

// naturals is a short list of numbers, none negative.
type naturals []int

func (n *naturals) UnmarshalJSON(text []byte) error {
	if bytes.Count(text, []byte(",")) >= maxDims {
		return fmt.Errorf("a list has more than %d numbers", maxDims)
	}
	if err := json.Unmarshal(text, (*[]int)(n)); err != nil {
		return err
	}
	if len(*n) > 0 && slices.Min(*n) < 0 {
		return fmt.Errorf("%v holds a negative number", *n)
	}
	return nil
}

// parse returns the tensors in a file's contents, as views of them.
func parse(path string, file []byte) (map[string]Tensor, error) {
	header, data, err := split(file)
	if err != nil {
		return nil, err
	}
	entries, err := decodeHeader(header)
	if err != nil {
		return nil, damaged(err)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(slices.Compare(a.Offsets, b.Offsets), cmp.Compare(a.name, b.name))
	})

	// The format has the tensors tile the data, with no overlap and no gap.
	tensors := make(map[string]Tensor, len(entries))
	next := 0
	for i, e := range entries {
		begin, end := e.Offsets[0], e.Offsets[1]
		_, repeated := tensors[e.name]
		switch {
		case repeated:
			return nil, damaged(fmt.Errorf("tensor %q is listed twice", e.name))
		case begin < next:
			return nil, damaged(fmt.Errorf("tensor %q overlaps %q", e.name, entries[i-1].name))
		case begin > next:
			return nil, damaged(fmt.Errorf("%d bytes before tensor %q belong to no tensor", begin-next, e.name))
		case end > len(data):
			return nil, cutOff(fmt.Sprintf("tensor %q ends at byte %d of the data, which has %d", e.name, end, len(data)))
		}
		tensors[e.name] = Tensor{Name: e.name, File: path, DType: e.DType, Shape: e.Shape, Data: data[begin:end:end]}
		next = end
	}
	if next < len(data) {
		return nil, damaged(fmt.Errorf("the last %d bytes belong to no tensor", len(data)-next))
	}
	return tensors, nil
}

func split(file []byte) (header, data []byte, err error) {
	if bytes.HasPrefix(file, []byte(textfile.LFSPointer)) {
		return nil, nil, errors.New("the file is a Git LFS pointer, not its contents: run `git lfs pull` in its folder")
	}
	if len(file) < lengthBytes {
		return nil, nil, cutOff(fmt.Sprintf("it has %d bytes", len(file)))
	}
	n, rest := binary.LittleEndian.Uint64(file), file[lengthBytes:]
	if n > maxHeaderBytes {
		return nil, nil, fmt.Errorf("not a safetensors file (it begins %q, a header length over the limit of %d): download it again", file[:lengthBytes], maxHeaderBytes)
	}
	if int(n) > len(rest) {
		return nil, nil, cutOff(fmt.Sprintf("its header has %d of %d bytes", len(rest), n))
	}
	return rest[:n], rest[n:], nil
}

// decodeHeader goes key by key, since decoding into a map would hide a
// repeated name and could not say which tensor an error is in.
func decodeHeader(header []byte) ([]entry, error) {
	dec := json.NewDecoder(bytes.NewReader(header))
	if first, err := dec.Token(); err != nil || first != json.Delim('{') || !json.Valid(header) {
		return nil, errors.New("its header is not a JSON object")
	}
	var entries []entry
	for keys := 1; dec.More(); keys++ {
		key, err := dec.Token()
		if err != nil {
			return nil, err
		}
		e := entry{name: key.(string)}
		if keys > maxTensors || len(e.name) > maxNameBytes {
			return nil, fmt.Errorf("at %.40q it passes the limit of %d tensors, or of %d bytes in a name", e.name, maxTensors, maxNameBytes)
		}
		if e.name == "__metadata__" {
			if err := dec.Decode(&struct{}{}); err != nil {
				return nil, fmt.Errorf("%s: %w", e.name, err)
			}
			continue
		}
		if err = dec.Decode(&e); err == nil {
			err = e.check()
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %.200w", e.name, err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// check makes sure that the entry's offsets span just its type times its shape.
func (e *entry) check() error {
	bits, ok := dtypeBits[e.DType]
	if !ok {
		return fmt.Errorf("unknown dtype %.40q", e.DType)
	}
	if e.Shape == nil || len(e.Offsets) != 2 {
		return errors.New("it needs a shape and two data_offsets")
	}
	// Zeros are left out so that callers may multiply any of the dimensions.
	for _, dim := range e.Shape {
		if bits > math.MaxInt/max(dim, 1) {
			return fmt.Errorf("shape %v is too large", e.Shape)
		}
		bits *= max(dim, 1)
	}
	if slices.Contains(e.Shape, 0) {
		bits = 0
	}
	if span := e.Offsets[1] - e.Offsets[0]; bits%8 != 0 || bits/8 != span {
		return fmt.Errorf("%s of shape %v takes %s bytes, but its data_offsets span %d", e.DType, e.Shape, strconv.FormatFloat(float64(bits)/8, 'f', -1, 64), span)
	}
	return nil
}

func damaged(cause error) error {
	return fmt.Errorf("the file is damaged (%w): download it again", cause)
}

func cutOff(evidence string) error {
	return fmt.Errorf("the file is cut off (%s): download it again", evidence)
}
