package device

// Codec is a block format that values of a float type take on the wire. It is
// the number of bits in a code, or 0 for none.
//
// A block is one bf16 scale d and BlockValues codes. With R = 2^(bits−1), and m
// the block's value of largest magnitude (the positive one, if there are two):
//
//	d    = −m/R, rounded away from zero
//	code = x/d in float32, rounded to nearest even and clamped to −R … R−1
//
// A value decodes as code·d, saturated to the finite range of its operand's
// type. A block of zeros decodes as +0, as does any code of 0, and a block with
// a NaN or an infinity as NaN throughout.
//
// A tile of such a move starts on a block, and the last block may be short. The
// move has no Rows, none of its operands has a Run, and it never has a codec on
// both sides with only one source. How a tile's blocks lie within [Codec.Bytes] is
// the back end's own affair.
type Codec uint8

// BlockValues is the number of values that share a scale.
const BlockValues = 32

// Bytes is the room that n values take.
func (c Codec) Bytes(n int) int {
	return (n + BlockValues - 1) / BlockValues * (2 + BlockValues*int(c)/8)
}
