//go:build linux && !static

// Package cublaslt multiplies large matrices with NVIDIA's cuBLASLt.
//
// Sums are float32 throughout, those that join a split inner dimension too, and
// float32 inputs are never cut down to TF32. The exceptions are codes: I8 sums are
// int32, and tensor cores add short runs of FP8 products with fewer bits. The
// library's faster mode for FP8 stays off, as it loses a sixth of a sum of 14,336 squares.
package cublaslt

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/toolkit"
	"github.com/weft/weft/internal/dl"
)

// WorkspaceBytes is the scratch space that a product is given.
const WorkspaceBytes = 32 << 20

// Library is the loaded library.
type Library struct {
	Path    string
	Version string
	number  uintptr // of the version

	statusString, create, heuristic, setting, multiply dl.Func
	description, layout, preference                    object
}

// object is the functions of one kind of descriptor.
type object struct{ create, set, destroy dl.Func }

// Load opens the installed library that best meets the needs.
func Load(needs toolkit.Needs) (*Library, error) {
	l, err := toolkit.Open("libcublasLt", needs, bind)
	if err != nil {
		return nil, fmt.Errorf("no cuBLASLt (%w): %s", err, toolkit.Remedy)
	}
	return l, nil
}

func bind(lib *dl.Library) (*Library, error) {
	l := &Library{Path: lib.Path}
	var version dl.Func
	functions := map[string]*dl.Func{
		"cublasLtGetVersion": &version, "cublasLtGetStatusString": &l.statusString, "cublasLtCreate": &l.create,
		"cublasLtMatmulAlgoGetHeuristic": &l.heuristic, "cublasLtMatmulAlgoConfigGetAttribute": &l.setting, "cublasLtMatmul": &l.multiply,
	}
	for name, o := range map[string]*object{
		"cublasLtMatmulDesc": &l.description, "cublasLtMatrixLayout": &l.layout, "cublasLtMatmulPreference": &l.preference,
	} {
		functions[name+"Create"], functions[name+"SetAttribute"], functions[name+"Destroy"] = &o.create, &o.set, &o.destroy
	}
	if err := lib.Bind(functions); err != nil {
		return nil, err
	}
	v := version.Call()
	l.number = v
	l.Version = fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100)
	return l, nil
}

// Serves reports whether it has kernels for an architecture. Those of a family's
// first card run on the rest, and the library is numbered as its toolkit is.
func (l *Library) Serves(architecture int) bool {
	return toolkit.NewRelease(int(l.number/10000), int(l.number/100%100)) >= toolkit.Oldest(architecture/10*10)
}

// ErrUnsupported means that the card or the library cannot run a shape.
var ErrUnsupported = errors.New("cuBLASLt has no algorithm for it")

func (l *Library) check(f *dl.Func, result uintptr) error {
	const otherArchitecture, notSupported = 8, 15
	switch code := int32(result); code {
	case 0:
		return nil
	case otherArchitecture, notSupported:
		return fmt.Errorf("%w (%s: %s)", ErrUnsupported, f.Name, l.statusString.Text(uintptr(code)))
	default:
		return fmt.Errorf("%s: %s", f.Name, l.statusString.Text(uintptr(code)))
	}
}

//go:uintptrescapes
func (l *Library) call(f *dl.Func, args ...uintptr) error { return l.check(f, f.Call(args...)) }

func set[T uint32 | uint64](l *Library, o *object, descriptor, attribute uintptr, value T) error {
	return l.call(&o.set, descriptor, attribute, uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value))
}

// Handle is the library's state for one context. It is safe for concurrent use,
// and lasts as long as the context.
type Handle struct {
	library *Library
	handle  uintptr
}

// NewHandle returns a handle for the current context.
func (l *Library) NewHandle() (*Handle, error) {
	h := &Handle{library: l}
	if err := l.call(&l.create, uintptr(unsafe.Pointer(&h.handle))); err != nil {
		return nil, err
	}
	return h, nil
}

// Shape describes Batch products of row-major matrices: C (M×N) is A (M×K)
// times B, which is stored as K×N or, if Transposed, as N×K.
type Shape struct {
	// Floats are of one type, and give that or F32. FP8 gives any float, and I8 gives I32.
	AType, BType, CType       dtype.Type
	Scaled                    bool // FP8 has a float32 scale for each row of A and of a transposed B
	Batch, M, N, K            int
	Transposed                bool
	TransposedA               bool // A is stored as K×M
	SharedB                   bool // one B serves the whole batch
	AStride, BStride, CStride int  // elements from one row to the next
	Alignment                 int  // in bytes, of every row of all three: a power of two
	MaxCluster                int  // if not 0, the most blocks that may have to start together
}

// Plan is the algorithm chosen for a shape, for one goroutine at a time.
type Plan struct {
	handle      *Handle
	description uintptr
	a, b, c     uintptr // layouts
	one, zero   uint32  // as the bits of the sums' type
	scaled      bool
	scales      [2]device.Ptr // B's and A's, kept off the stack
	caller      dl.Caller
	choice      candidate
}

// candidate is cublasLtMatmulHeuristicResult_t.
type candidate struct {
	algorithm [8]uint64
	_         [4]uint64
}

var dataTypes = map[dtype.Type]uintptr{dtype.F32: 0, dtype.F16: 2, dtype.BF16: 14, dtype.I8: 3, dtype.I32: 10, dtype.FP8E4M3: 28, dtype.FP8E5M2: 29}

// Takes reports whether the library has matrices of a type.
func Takes(t dtype.Type) bool {
	_, ok := dataTypes[t]
	return ok
}

// Plan chooses an algorithm, which will serve other operands than these too.
func (h *Handle) Plan(s Shape, o Operands) (*Plan, error) {
	p := &Plan{handle: h, scaled: s.Scaled}
	err := p.describe(&s)
	if err == nil && s.Scaled {
		err = p.describeScales(&o)
	}
	if err == nil {
		err = p.choose(&s)
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("a product of %d×%d %v by %d×%d %v: %w", s.M, s.K, s.AType, s.K, s.N, s.BType, err)
	}
	return p, nil
}

// describe states the product as Cᵀ = Bᵀ·Aᵀ, since the library's matrices are
// column-major.
func (p *Plan) describe(s *Shape) error {
	const (
		computeFloats, computeIntegers, transposeFirst = 68, 72, 3
		transposeSecond                                = 4
		batchCount, batchStride                        = 5, 6
	)
	l := p.handle.library
	compute, sums := uintptr(computeFloats), dtype.F32
	if p.one = math.Float32bits(1); s.CType == dtype.I32 {
		compute, sums, p.one = computeIntegers, dtype.I32, 1
	}
	if err := l.call(&l.description.create, uintptr(unsafe.Pointer(&p.description)), compute, dataTypes[sums]); err != nil {
		return err
	}
	layout := func(descriptor *uintptr, t dtype.Type, rows, cols, stride int, shared bool) error {
		if !Takes(t) {
			return fmt.Errorf("cuBLASLt has no matrices of %v", t)
		}
		if err := l.call(&l.layout.create, uintptr(unsafe.Pointer(descriptor)), dataTypes[t], uintptr(cols), uintptr(rows), uintptr(stride)); err != nil || s.Batch == 1 {
			return err
		}
		if shared {
			rows = 0
		}
		return errors.Join(
			set(l, &l.layout, *descriptor, batchCount, uint32(s.Batch)),
			set(l, &l.layout, *descriptor, batchStride, uint64(rows*stride)))
	}
	rows, cols, transposed := s.K, s.N, uint32(0)
	if s.Transposed {
		rows, cols, transposed = s.N, s.K, 1
	}
	aRows, aCols, aTransposed := s.M, s.K, uint32(0)
	if s.TransposedA {
		aRows, aCols, aTransposed = s.K, s.M, 1
	}
	return errors.Join(
		set(l, &l.description, p.description, transposeFirst, transposed),
		set(l, &l.description, p.description, transposeSecond, aTransposed),
		layout(&p.a, s.AType, aRows, aCols, s.AStride, false),
		layout(&p.b, s.BType, rows, cols, s.BStride, s.SharedB),
		layout(&p.c, s.CType, s.M, s.N, s.CStride, false))
}

// describeScales also points to some, without which no algorithm is offered.
func (p *Plan) describeScales(o *Operands) error {
	const scaleModes, outerVector, since = 31, 3, 120900
	l := p.handle.library
	if l.number < since {
		return ErrUnsupported
	}
	return errors.Join(
		set(l, &l.description, p.description, scaleModes, uint32(outerVector)),
		set(l, &l.description, p.description, scaleModes+1, uint32(outerVector)),
		p.pointToScales(o))
}

func (p *Plan) pointToScales(o *Operands) error {
	const scalePointers = 17
	l := p.handle.library
	p.scales = [...]device.Ptr{o.BScales, o.AScales}
	for i := range p.scales {
		result := p.caller.Call(&l.description.set, p.description, scalePointers+uintptr(i), uintptr(unsafe.Pointer(&p.scales[i])), unsafe.Sizeof(p.scales[i]))
		if err := l.check(&l.description.set, result); err != nil {
			return err
		}
	}
	return nil
}

// choose takes the fastest algorithm that keeps to the shape's cluster. Some shapes
// are offered none. Kernels with clusters need rows aligned to 16 bytes, so claiming
// less brings out the older ones, where the types have any.
func (p *Plan) choose(s *Shape) error {
	wanted := 1
	if s.MaxCluster != 0 {
		wanted = 16
	}
	for _, alignment := range [...]int{s.Alignment, min(s.Alignment, 8)} {
		offers, err := p.offers(wanted, alignment)
		if err != nil {
			return err
		}
		for _, p.choice = range offers {
			if s.MaxCluster == 0 || p.handle.library.cluster(&p.choice) <= s.MaxCluster {
				return nil
			}
		}
	}
	return ErrUnsupported
}

// offers returns up to so many algorithms, the fastest first.
func (p *Plan) offers(wanted, alignment int) ([]candidate, error) {
	const (
		maxWorkspace, reductions, alignments = 1, 3, 5
		reduceInComputeType                  = 2
	)
	l := p.handle.library
	var (
		preference uintptr
		found      int32
	)
	if err := l.call(&l.preference.create, uintptr(unsafe.Pointer(&preference))); err != nil {
		return nil, err
	}
	defer l.preference.destroy.Call(preference)
	err := errors.Join(
		set(l, &l.preference, preference, maxWorkspace, uint64(WorkspaceBytes)),
		set(l, &l.preference, preference, reductions, uint32(reduceInComputeType)))
	for operand := range uintptr(4) {
		err = errors.Join(err, set(l, &l.preference, preference, alignments+operand, uint32(alignment)))
	}
	candidates := make([]candidate, wanted)
	if err == nil {
		err = l.call(&l.heuristic, p.handle.handle, p.description, p.b, p.a, p.c, p.c, preference,
			uintptr(len(candidates)), uintptr(unsafe.Pointer(&candidates[0])), uintptr(unsafe.Pointer(&found)))
	}
	return candidates[:found], err
}

// clusters is the blocks in each cublasLtClusterShape_t, up to 4.
var clusters = map[uint16]int{0: 1, 2: 1, 3: 2, 5: 2, 17: 3, 32: 3, 4: 4, 6: 4, 8: 4}

// cluster is the number of blocks that an algorithm starts together, or more.
func (l *Library) cluster(c *candidate) int {
	const clusterShape, largest = 8, 16
	var shape uint16
	if l.call(&l.setting, uintptr(unsafe.Pointer(c)), clusterShape, uintptr(unsafe.Pointer(&shape)), unsafe.Sizeof(shape), 0) != nil {
		return largest
	}
	return cmp.Or(clusters[shape], largest)
}

// Operands is the memory of one product.
type Operands struct {
	C, A, B, AScales, BScales, Workspace device.Ptr
	Accumulate                           bool // the product is added to C
}

// Multiply queues the product on a stream.
func (p *Plan) Multiply(stream uintptr, o Operands) error {
	l := p.handle.library
	defer runtime.KeepAlive(p)
	if p.scaled {
		if err := p.pointToScales(&o); err != nil {
			return err
		}
	}
	beta := &p.zero
	if o.Accumulate {
		beta = &p.one
	}
	return l.check(&l.multiply, p.caller.Call(&l.multiply, p.handle.handle, p.description,
		uintptr(unsafe.Pointer(&p.one)), uintptr(o.B), p.b, uintptr(o.A), p.a,
		uintptr(unsafe.Pointer(beta)), uintptr(o.C), p.c, uintptr(o.C), p.c,
		uintptr(unsafe.Pointer(&p.choice)), uintptr(o.Workspace), WorkspaceBytes, stream))
}

// Close frees the plan. Products that are queued or captured do not need it.
func (p *Plan) Close() {
	l := p.handle.library
	for _, layout := range []uintptr{p.a, p.b, p.c} {
		if layout != 0 {
			l.layout.destroy.Call(layout)
		}
	}
	if p.description != 0 {
		l.description.destroy.Call(p.description)
	}
}
