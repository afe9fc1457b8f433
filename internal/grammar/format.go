package grammar

import (
	"fmt"
	"math"
	"math/big"
	"strings"
	"sync"
)

// A format is the strings that are generated for one: its usual spellings, which
// may not be all that it allows.
type format struct {
	strings func() *dfa
	length  count
	quoted  func() *Grammar // all schemas share it, and so its masks
}

func newFormat(pattern string, longest int32) *format {
	f := &format{length: count{0, longest}}
	f.strings = sync.OnceValue(func() *dfa {
		work := budget(math.MaxInt)
		d, err := work.pattern("^" + pattern + "$")
		if err != nil {
			panic(err)
		}
		return d
	})
	f.quoted = sync.OnceValue(func() *Grammar {
		work := budget(math.MaxInt)
		return work.lexeme(f.strings(), f.length, true)
	})
	return f
}

func (f *format) matches(text string) bool {
	return f.length.has(len(text)) && f.strings().matches(text)
}

const (
	leapYear = `(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)`
	date     = `(?!0000)(\d{4}-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)|02-(0[1-9]|1\d|2[0-8]))|` + leapYear + `-02-29)`
	clock    = `([01]\d|2[0-3]):[0-5]\d`
	fullTime = clock + `:[0-5]\d(\.\d{1,9})?(Z|[+-]` + clock + `)`
	period   = `T(#H(#M(#S)?)?|#M(#S)?|#S)` // # is a number
	duration = `P((#Y(#M(#D)?)?|#M(#D)?|#D)(` + period + `)?|` + period + `|#W)`
	octet    = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	hex      = `[0-9a-fA-F]`
	label    = `[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?`
	atom     = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
	pathChar = `([a-zA-Z0-9._~!$&'()*+,;=:@-]|%` + hex + `{2})`
	segments = `(/` + pathChar + `*)*`
	uriTail  = `(\?(` + pathChar + `|[/?])*)?(#(` + pathChar + `|[/?])*)?`
	uri      = `[a-zA-Z][a-zA-Z0-9+.-]*:(//[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*(:\d{1,5})?` + segments + `|(///)?` + pathChar + `+` + segments + `)` + uriTail
	relative = `(/?[a-zA-Z0-9._~-]+` + segments + `|/)?` + uriTail
	pointer  = `(/([^/~]|~[01])*)*`
)

func ipv6() string {
	groups := func(least, most int) string {
		if most == 0 {
			return ""
		}
		return fmt.Sprintf(`%s{1,4}(:%[1]s{1,4}){%d,%d}`, hex, least-1, most-1)
	}
	forms := []string{groups(8, 8), "::(" + groups(1, 7) + ")?"}
	for before := 1; before <= 7; before++ {
		forms = append(forms, groups(before, before)+"::("+groups(1, 7-before)+")?")
	}
	return "(" + strings.Join(forms, "|") + ")"
}

func uuid(version, variant string) *format {
	return newFormat(fmt.Sprintf(`%s{8}-%[1]s{4}-%[2]s%[1]s{3}-%[3]s%[1]s{3}-%[1]s{12}`, hex, version, variant), Unlimited)
}

// formats has nil for those that say nothing about a value's text.
var formats = func() map[string]*format {
	all := map[string]*format{
		"date":                  newFormat(date, Unlimited),
		"time":                  newFormat(fullTime, Unlimited),
		"date-time":             newFormat(date+"T"+fullTime, Unlimited),
		"duration":              newFormat(strings.ReplaceAll(duration, "#", `\d{1,9}`), Unlimited),
		"email":                 newFormat(`(?=[^@]{1,64}@)`+atom+`(\.`+atom+`)*@`+label+`(\.`+label+`)+`, 254),
		"hostname":              newFormat(label+`(\.`+label+`)*`, 253),
		"ipv4":                  newFormat(octet+`(\.`+octet+`){3}`, Unlimited),
		"ipv6":                  newFormat(ipv6(), Unlimited),
		"uri":                   newFormat(uri, Unlimited),
		"uri-reference":         newFormat("("+uri+"|"+relative+")", Unlimited),
		"json-pointer":          newFormat(pointer, Unlimited),
		"relative-json-pointer": newFormat(`(0|[1-9]\d{0,8})(#|`+pointer+`)`, Unlimited),
		"byte":                  newFormat(`([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{2}==|[a-zA-Z0-9+/]{3}=)?`, Unlimited),
		"uuid":                  uuid(hex, hex),
	}
	for _, version := range "1345678" {
		all["uuid"+string(version)] = uuid(string(version), "[89abAB]")
	}
	for alias, name := range map[string]string{
		"idn-email": "email", "idn-hostname": "hostname", "iri": "uri", "url": "uri", "iri-reference": "uri-reference", "base64": "byte",
	} {
		all[alias] = all[name]
	}
	for _, name := range []string{"float", "double", "password", "binary", "path", "file-path", "directory-path"} {
		all[name] = nil
	}
	return all
}()

// integerFormat returns the bounds of a format such as int32 or uint8.
func integerFormat(name string) (lo, hi *big.Rat, ok bool) {
	signed, unsigned := strings.CutPrefix(name, "u")
	bits, ok := map[string]uint{"int8": 8, "int16": 16, "int32": 32, "int64": 64, "int": 64}[signed]
	if !ok {
		return nil, nil, false
	}
	size := new(big.Rat).SetInt(new(big.Int).Lsh(big.NewInt(1), bits))
	if lo = new(big.Rat); !unsigned {
		lo.Mul(size, big.NewRat(-1, 2))
	}
	return lo, size.Add(size, lo).Sub(size, big.NewRat(1, 1)), true
}
