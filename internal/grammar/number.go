package grammar

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// A number has at most so many digits before its point and after, or as many as
// its bounds have, so that a model cannot write digits for ever.
const (
	wholeDigits    = 19
	fractionDigits = 20
)

// A bound limits numbers from one side.
type bound struct {
	value     *big.Rat
	side      int // -1 for a lower bound, 1 for an upper
	exclusive bool
}

func (b bound) admits(x *big.Rat) bool {
	beyond := x.Cmp(b.value) * b.side
	return beyond < 0 || beyond == 0 && !b.exclusive
}

// last returns the last number that b admits, in units of 1/scale.
func (b bound) last(scale *big.Int) *big.Int {
	limit := b.value
	if f, _ := limit.Float64(); b.exclusive && scale.BitLen() > 1 {
		// Nearer than the next float64, a number is the bound itself to most readers.
		if inside, ok := new(big.Rat).SetString(strconv.FormatFloat(math.Nextafter(f, math.Inf(-b.side)), 'e', -1, 64)); ok && b.admits(inside) {
			limit = inside
		}
	}
	side := big.NewInt(int64(b.side))
	n := new(big.Int).Mul(limit.Num(), scale)
	n.Mul(n, side).Div(n, limit.Denom()).Mul(n, side)
	if !b.admits(new(big.Rat).SetFrac(n, scale)) {
		n.Sub(n, side)
	}
	return n
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

func places(x *big.Rat) int {
	n, _ := x.FloatPrec()
	return n
}

// commonMultiple is the least multiple of two positive numbers.
func commonMultiple(x, y *big.Rat) *big.Rat {
	return new(big.Rat).Mul(y, new(big.Rat).SetInt(new(big.Rat).Quo(x, y).Num()))
}

// numbers is the multiples of step within the bounds, in plain decimals. Step may be nil.
func (work *budget) numbers(bounds []bound, step *big.Rat) *Grammar {
	whole, fraction := wholeDigits, fractionDigits
	for _, b := range bounds {
		work.spend(64)
		whole = max(whole, len(new(big.Int).Quo(b.value.Num(), b.value.Denom()).Text(10))+1)
		fraction = max(fraction, places(b.value)+1)
	}
	modulus := 1
	if step != nil {
		fraction = places(step)
		units := new(big.Rat).Mul(step, new(big.Rat).SetInt(powerOfTen(fraction))).Num()
		if !units.IsInt64() || units.Int64() > maxWork {
			panic(exhausted{})
		}
		modulus = int(units.Int64())
	}
	scale := powerOfTen(fraction)
	hi := powerOfTen(whole + fraction)
	lo := new(big.Int).Neg(hi.Sub(hi, big.NewInt(1)))
	for _, b := range bounds {
		if last := b.last(scale); b.side < 0 && last.Cmp(lo) > 0 {
			lo = last
		} else if b.side > 0 && last.Cmp(hi) < 0 {
			hi = last
		}
	}
	// No zero takes a sign.
	positive := work.magnitudes(atLeast(lo, 0), hi, fraction, modulus)
	negative := work.magnitudes(atLeast(new(big.Int).Neg(hi), 1), new(big.Int).Neg(lo), fraction, modulus)
	return Choice(positive, Sequence(Text("-"), negative))
}

func atLeast(x *big.Int, least int64) *big.Int {
	if x.Cmp(big.NewInt(least)) < 0 {
		return big.NewInt(least)
	}
	return x
}

// digits is a state of the reading of a number that has no sign.
type digits struct {
	read      int  // of the whole part, or of the fraction
	point     bool // it has been read
	zero      bool // the whole part is 0
	low, high int  // how the digits so far compare with as many of each limit's
	remainder int
}

// magnitudes is the multiples of modulus from lo to hi, all in units of the last of so many places.
func (work *budget) magnitudes(lo, hi *big.Int, places, modulus int) *Grammar {
	if lo.Cmp(hi) > 0 {
		return nothing
	}
	split := func(x *big.Int) [2]string {
		text := x.Text(10)
		text = strings.Repeat("0", max(places+1-len(text), 0)) + text
		return [2]string{text[:len(text)-places], text[len(text)-places:]}
	}
	low, high := split(lo), split(hi)
	// At the point, a longer whole part is the greater whatever its digits.
	atPoint := func(d digits) digits {
		return digits{
			point: true, remainder: d.remainder,
			low: cmp.Or(cmp.Compare(d.read, len(low[0])), d.low), high: cmp.Or(cmp.Compare(d.read, len(high[0])), d.high),
		}
	}
	after := func(d digits, digit byte) digits {
		part := 0
		if d.point {
			part = 1
		}
		if d.read >= len(low[part]) {
			d.low = 1
		} else {
			d.low = cmp.Or(d.low, cmp.Compare(digit, low[part][d.read]))
		}
		d.high = cmp.Or(d.high, cmp.Compare(digit, high[part][d.read]))
		d.zero = !d.point && d.read == 0 && digit == '0'
		d.read, d.remainder = d.read+1, (10*d.remainder+int(digit-'0'))%modulus
		return d
	}
	return work.lexeme(explore(work, digits{}, func(d digits, add func(span, digits)) bool {
		if !d.point && d.read > 0 && places > 0 {
			add(span{'.', '.'}, atPoint(d))
		}
		if d.point && d.read < places || !d.point && !d.zero && d.read < len(high[0]) {
			for digit := '0'; digit <= '9'; digit++ {
				add(span{digit, digit}, after(d, byte(digit)))
			}
		}
		if d.read == 0 {
			return false
		}
		if !d.point {
			d = atPoint(d)
		}
		work.spend(places / 4)
		for d.read < places {
			d = after(d, '0')
		}
		return d.low >= 0 && d.high <= 0 && d.remainder == 0
	}), anyCount, false)
}
