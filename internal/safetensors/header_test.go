package safetensors

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// encode returns a file with that header and the data 0, 1, 2...
func encode(header string, dataBytes int) string {
	file := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	for i := range dataBytes {
		file = append(file, byte(i))
	}
	return string(file)
}

func field(name, dtype, shape, offsets string) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":%s}`, name, dtype, shape, offsets)
}

func object(fields ...string) string { return "{" + strings.Join(fields, ",") + "}" }

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 548105171\n"

var (
	// mixed has its keys out of order, padding, a scalar, an empty tensor and
	// an unaligned one.
	mixed = encode(object(
		field("matrix", "F32", "[2,1]", "[1,9]"),
		`"__metadata__":{"format":"pt"}`,
		field("none", "BF16", "[3,0]", "[1,1]"),
		field("scalar", "BOOL", "[]", "[0,1]"),
	)+"  ", 9)

	badFiles = map[string]struct{ file, want string }{
		"empty":             {"", "cut off"},
		"cut in the length": {mixed[:5], "cut off"},
		"cut in the header": {mixed[:30], "cut off"},
		"cut in the data":   {mixed[:len(mixed)-1], `cut off (tensor "matrix"`},
		"LFS pointer":       {lfsPointer, "git lfs pull"},
		"web page":          {"<!DOCTYPE html><html></html>", `not a safetensors file (it begins "<!DOCTYP"`},
		"largest length":    {strings.Repeat("\xff", 16), "over the limit"},
		"not JSON":          {encode(`{"a":`, 0), "not a JSON object"},
		"not an object":     {encode(`[]`, 0), "not a JSON object"},
		"text after it":     {encode(`{} x`, 0), "not a JSON object"},
		"deep nesting":      {encode(`{"a":`+strings.Repeat("[", 20000), 0), "not a JSON object"},
		"null tensor":       {encode(`{"a":null}`, 0), `tensor "a"`},
		"unknown dtype":     {encode(object(field("a", "F128", "[1]", "[0,16]")), 16), `unknown dtype "F128"`},
		"no shape":          {encode(object(field("a", "U8", "null", "[0,1]")), 1), "needs a shape"},
		"three offsets":     {encode(object(field("a", "U8", "[1]", "[0,1,2]")), 1), "two data_offsets"},
		"negative shape":    {encode(object(field("a", "U8", "[-1,-1]", "[0,1]")), 1), "negative"},
		"negative offset":   {encode(object(field("a", "U8", "[1]", "[-1,0]")), 1), "negative"},
		"reversed offsets":  {encode(object(field("a", "U8", "[1]", "[1,0]")), 1), "span -1"},
		"fractional shape":  {encode(object(field("a", "U8", "[1.5]", "[0,1]")), 1), `tensor "a"`},
		"wrong size":        {encode(object(field("a", "F32", "[2,3]", "[0,12]")), 12), "takes 24 bytes"},
		"half a byte":       {encode(object(field("a", "F4", "[3]", "[0,1]")), 1), "takes 1.5 bytes"},
		"wraps to zero":     {encode(object(field("a", "U8", "[4294967296,4294967296]", "[0,0]")), 0), "too large"},
		"huge but empty":    {encode(object(field("a", "U8", "[0,4294967296,4294967296]", "[0,0]")), 0), "too large"},
		"65 dimensions":     {encode(object(field("a", "U8", "["+strings.Repeat("1,", 64)+"1]", "[0,1]")), 1), "more than 64"},
		"long name":         {encode(object(field(strings.Repeat("a", 1025), "U8", "[1]", "[0,1]")), 1), "1024 bytes in a name"},
		"long number":       {encode(object(field("a", "U8", "["+strings.Repeat("9", 5000)+"]", "[0,1]")), 1), "99999): download it again"},
		"gap":               {encode(object(field("a", "U8", "[1]", "[2,3]")), 3), `2 bytes before tensor "a"`},
		"bytes left over":   {mixed + "x", "last 1 bytes"},
		"overlap":           {encode(object(field("a", "U8", "[2]", "[0,2]"), field("b", "U8", "[2]", "[1,3]")), 3), `"b" overlaps "a"`},
		"repeated name":     {encode(object(field("a", "U8", "[1]", "[0,1]"), field("a", "U8", "[1]", "[1,2]")), 2), "listed twice"},
	}
)

func TestEveryDType(t *testing.T) {
	for bytesOfEight, dtypes := range map[int]string{
		4:  "F4",
		6:  "F6_E2M3 F6_E3M2",
		8:  "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
		16: "I16 U16 F16 BF16",
		32: "I32 U32 F32",
		64: "C64 F64 I64 U64",
	} {
		for dtype := range strings.FieldsSeq(dtypes) {
			file := encode(object(field("a", dtype, "[2,4]", fmt.Sprintf("[0,%d]", bytesOfEight))), bytesOfEight)
			got, _ := open(t, folder{singleName: file}.write(t)).Lookup("a")
			require.Equal(t, dtype, got.DType)
			require.Len(t, got.Data, bytesOfEight)
		}
	}
}

func TestBadFileIsNamedWithTheCause(t *testing.T) {
	for name, c := range badFiles {
		t.Run(name, func(t *testing.T) {
			_, err := Open(folder{singleName: c.file}.write(t))
			require.ErrorContains(t, err, c.want)
			require.ErrorContains(t, err, singleName)
			require.Less(t, len(err.Error()), 1000)
		})
	}
}

// FuzzParse checks that whatever is accepted accounts for each byte of the
// file once, in arithmetic that cannot overflow.
func FuzzParse(f *testing.F) {
	f.Add([]byte(mixed), false)
	for _, c := range badFiles {
		f.Add([]byte(c.file), false)
	}
	f.Add([]byte(object(field("a", "F16", "[2,2]", "[0,8]"), field("b", "U8", "[8]", "[8,16]"))), true)
	f.Fuzz(func(t *testing.T, file []byte, headerOnly bool) {
		if headerOnly { // so that a mutation may change the header's length
			file = []byte(encode(string(file), 16))
		}
		tensors, err := parse("fuzz", file)
		if err != nil {
			return
		}
		total := lengthBytes + int(binary.LittleEndian.Uint64(file))
		for _, tensor := range tensors {
			bits := big.NewInt(int64(dtypeBits[tensor.DType]))
			for _, dim := range tensor.Shape {
				require.GreaterOrEqual(t, dim, 0)
				bits.Mul(bits, big.NewInt(int64(dim)))
			}
			require.Equal(t, fmt.Sprint(8*len(tensor.Data)), bits.String())
			total += len(tensor.Data)
		}
		require.Len(t, file, total)
	})
}
