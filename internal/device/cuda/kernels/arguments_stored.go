//go:build linux && !static

package kernels

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// Sizes that a kernel and its launch must agree on.
const (
	StoredThreads = 128 // in a block of matvec_stored.cu
	StoredOutputs = 8   // of that block
	StoredWarps   = 16  // in a block of matvec_tensor.cu at most, if a format's fields need twice the registers
	StoredBand    = 16  // rows
)

// A Plane has a row of entries for each of a weight's. Those of codes lie row after row. The others
// are in bands of [StoredBand] rows, which a warp reads together: each row's first entry, then each row's second.
type Plane struct {
	Data    device.Ptr // or zero, if the format lacks them
	Entries int        // in a row
	Size    int32      // of an entry
	Type    dtype.Type
}

// Stored is a weight in any [device.Format]. Its codes are in whole packs of 8, and those of under
// a byte have their low 4 bits in the field, and any others in HighBits, an entry for each pack.
type Stored struct {
	Fields                    [device.NumFields]Plane
	HighBits                  Plane
	Index                     device.Ptr
	Group, Super, Phase, Zero int32
	GroupPhase                int32 // the part of Phase that is within a group
	// PerGroup and PerSuper are 2^32 over the packs in each, rounded up, or 0 for a whole row.
	PerGroup, PerSuper uint32
}

// PackCodes is the argument of pack_codes.cu.
type PackCodes struct {
	Dst               Stored
	Fields            [device.NumFields]device.Ptr
	First, Rows, Cols int
}

// Dequantize is the argument of dequantize.cu. Without Tokens it takes Count rows from First on.
type Dequantize struct {
	Src              Stored
	Embed            Embed // but for its Table
	First, DstStride int
}
