package device

import (
	"github.com/weft/weft/dtype"
)

// Matrix is a weight of Rows outputs by Cols inputs, in a layout that only its
// device knows. Its type is F32, F16 or BF16, or that of the codes of a [Quant].
// Then it stays in that form, holds its scales too, and is filled by [Pack].
type Matrix struct {
	Data       Ptr
	Type       dtype.Type
	Group      int // as in Quant
	Rows, Cols int
}

// Quant is the matrix's format, if it has one.
func (m *Matrix) Quant() Quant {
	if m.Type.IsFloat() {
		return Quant{}
	}
	return Quant{m.Type, m.Group}
}

// HostMatrix is a view of host memory, which may be unaligned. Strides are in
// elements, and one of them is 1.
type HostMatrix struct {
	Data                 []byte
	Rows, Cols           int
	RowStride, ColStride int
}
