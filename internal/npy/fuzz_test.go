package npy

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzRead checks that the values read are the bytes after the header, as many
// as the shape says, and that they can be written and read again.
func FuzzRead(f *testing.F) {
	for _, shape := range []string{"", "3,", "2, 1, 2", "0, 7", "4294967296, 4294967296"} {
		f.Add(magic, "{'descr': '<f4', 'fortran_order': False, 'shape': ("+shape+"), }\n", []byte("\x00\x00\x80\x3f\xff\xff\xff\xff01234567"))
	}
	f.Fuzz(func(t *testing.T, start, header string, data []byte) {
		file := append(append(binary.LittleEndian.AppendUint16([]byte(start), uint16(len(header))), header...), data...)
		shape, values, err := Read(bytes.NewReader(file))
		if err != nil {
			return
		}
		n := big.NewInt(1)
		for _, dim := range shape {
			n.Mul(n, big.NewInt(int64(dim)))
		}
		require.Zero(t, n.Cmp(big.NewInt(int64(len(values)))), "%v has %d values", shape, len(values))
		stored := file[10+int(file[8])+int(file[9])<<8:][:4*len(values)]

		var written bytes.Buffer
		require.NoError(t, Write(&written, shape, values))
		require.Zero(t, (written.Len()-len(stored))%64)
		again, values, err := Read(&written)
		require.NoError(t, err)
		require.Equal(t, shape, again)
		for i, v := range values {
			require.Equal(t, binary.LittleEndian.Uint32(stored[4*i:]), math.Float32bits(v))
		}
	})
}
