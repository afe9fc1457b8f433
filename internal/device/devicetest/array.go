package devicetest

import (
	"bytes"
	"fmt"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

const guardBytes = device.Alignment

// raw is the type of an array of plain bytes.
const raw = dtype.FP8E4M3

// poison is n bytes that read as NaNs in every float type of two bytes or more,
// with a payload that is easy to tell from the usual ones.
func poison(n int) []byte { return bytes.Repeat([]byte{0xf5, 0xff}, n/2+1)[:n] }

// array is device memory between two guards.
type array struct {
	name  string
	typ   dtype.Type
	ptr   device.Ptr
	bytes int
	// image is the guards and what lies between them, as last uploaded.
	image    []byte
	writable bool
}

func (a *array) at(i int) device.Ptr { return a.ptr.Add(i * a.typ.Size()) }

// uploaded is what the array held before any op ran.
func (a *array) uploaded() []byte { return a.image[guardBytes:][:a.bytes] }

// place uploads an array that starts skew bytes past alignment.
func (s *suite) place(name string, t dtype.Type, data []byte, skew int) *array {
	a := &array{name: name, typ: t, bytes: len(data), image: poison(len(data) + 2*guardBytes)}
	copy(a.uploaded(), data)
	start := s.arena.Add(s.used + skew)
	a.ptr = start.Add(guardBytes)
	s.used += (skew + len(a.image) + device.Alignment - 1) &^ (device.Alignment - 1)
	if s.used > arenaBytes {
		panic(fmt.Sprintf("%s does not fit in the suite's arena", name))
	}
	s.dev.Upload(start, a.image)
	s.arrays = append(s.arrays, a)
	return a
}

// inputBytes makes an array that no op may change.
func (s *suite) inputBytes(name string, t dtype.Type, data []byte) *array {
	if s.aligned || s.coin() {
		return s.place(name, t, data, 0)
	}
	return s.place(name, t, data, t.Size())
}

func (s *suite) input(name string, t dtype.Type, values []float64) *array {
	return s.inputBytes(name, t, encode(t, values))
}

func (s *suite) indices(name string, values []int) *array {
	return s.inputBytes(name, dtype.I32, encode(dtype.I32, values))
}

// output makes an array of n poisoned elements.
func (s *suite) output(name string, t dtype.Type, n int) *array {
	a := s.inputBytes(name, t, poison(t.Bytes(n)))
	a.writable = true
	return a
}

// opaque makes poisoned memory for a layout of the device's own, aligned as
// Alloc would give it.
func (s *suite) opaque(name string, size int) *array {
	a := s.place(name, raw, poison(size), 0)
	a.writable = true
	return a
}

func (s *suite) write(a *array, data []byte) {
	copy(a.uploaded(), data)
	s.dev.Upload(a.ptr, data)
}

func (s *suite) download(p device.Ptr, size int) []byte {
	data := make([]byte, size)
	s.must(s.dev.Download(data, p))
	return data
}

func (s *suite) readBytes(a *array) []byte { return s.download(a.ptr, a.bytes) }

func (s *suite) read(a *array) []float64 { return decode(a.typ, s.readBytes(a)) }

// audit checks that the guards are whole, and that an input is as it was.
func (s *suite) audit(a *array) {
	got := s.download(a.ptr.Add(-guardBytes), len(a.image))
	if a.writable {
		copy(got[guardBytes:], a.uploaded())
	}
	if bytes.Equal(got, a.image) {
		return
	}
	i := 0
	for got[i] == a.image[i] {
		i++
	}
	s.errorf("a stray write at byte %d of %s, which has %d", i-guardBytes, a.name, a.bytes)
}
