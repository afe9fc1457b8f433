package grammar

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

// In the tests' vocabulary, an id below 256 is that byte.
const (
	endID = 256 + iota
	otherEndID
	specialID
)

// testPieces has tokens that cross every kind of boundary, and cut characters and escapes.
func testPieces() [][]byte {
	var pieces [][]byte
	for b := range 256 {
		pieces = append(pieces, []byte{byte(b)})
	}
	pieces = append(pieces, nil, []byte("end"), nil, []byte("a"), []byte("aaaaaaaaaaaa"))
	const sample = `{"a": "b","name":"Zoë 😀 日本` + "\u2028" + `語\u00e9\ud83d\ude00\n\"", "b":[-12.50e+3,0,true,false,null,{}],` + "\n  " +
		`"kind":{"x":["2024-02-29T10:00:00Z","ab@cd.ef"]},"":[[1],[]]}</think> `
	for size := 2; size <= 5; size++ {
		for i := range len(sample) - size + 1 {
			pieces = append(pieces, []byte(sample[i:i+size]))
		}
	}
	return pieces
}

func testVocabulary() *Vocabulary { return NewVocabulary(testPieces(), []int{endID, otherEndID}) }

func has(mask []uint64, id int) bool { return mask[id/64]>>(id%64)&1 != 0 }

func members(mask []uint64) (ids []int) {
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			ids = append(ids, 64*i+bits.TrailingZeros64(word))
		}
	}
	return ids
}

// walk draws allowed tokens until an end id, and leans ever more to those that close something.
func walk(t testing.TB, s State, random *rand.Rand, visit func(State)) (text []byte, ended bool) {
	t.Helper()
	for n := range 600 {
		if visit != nil {
			visit(s)
		}
		ids := members(s.Allowed())
		if len(ids) == 0 {
			t.Fatalf("nothing can follow %q", text)
		}
		for _, favoured := range [][]int{{'"', ']', '}', endID}, {',', '@', '.', ':', '-', '0'}} {
			if few := slices.DeleteFunc(favoured, func(id int) bool { return !has(s.Allowed(), id) }); len(few) > 0 && random.IntN(100) < min(10+n, 70) {
				ids = few
				break
			}
		}
		id := ids[random.IntN(len(ids))]
		next, ok := s.Next(id)
		if !ok {
			t.Fatalf("%q is in the mask after %q, but is refused", s.v.pieces[id], text)
		}
		if id == endID || id == otherEndID {
			return text, true
		}
		s, text = next, append(text, s.v.pieces[id]...)
	}
	return text, false
}

// accepts feeds a text byte by byte.
func accepts(s State, text string) bool {
	for i := range len(text) {
		var ok bool
		if s, ok = s.Next(int(text[i])); !ok {
			return false
		}
	}
	_, ok := s.Next(endID)
	return ok
}

func validator(schema string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // it loads nothing
	c.AssertFormat()
	if err := c.AddResource("urn:test", document); err != nil {
		return nil, err
	}
	return c.Compile("urn:test")
}

func validate(v *jsonschema.Schema, text string) error {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return err
	}
	return v.Validate(value)
}

// requireValidWalks returns how many of the walks ended.
func requireValidWalks(t testing.TB, start State, schema string, v *jsonschema.Schema, walks int) (ended int) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	for range walks {
		if text, ok := walk(t, start, random, nil); ok {
			require.True(t, utf8.Valid(text), "%q", text)
			require.NoError(t, validate(v, string(text)), "%s\n%s", schema, text)
			ended++
		}
	}
	return ended
}

func mustCompile(t testing.TB, schema string) *Grammar {
	t.Helper()
	g, err := JSONSchema([]byte(schema))
	require.NoError(t, err, schema)
	return g
}

// requireExactMask compares a mask with feeding each token's bytes alone, which uses no trie and no shortcut.
func requireExactMask(t testing.TB, s State) {
	t.Helper()
	mask := s.Allowed()
	for id, piece := range s.v.pieces {
		if _, ok := s.Next(id); ok != has(mask, id) {
			t.Fatalf("token %d, %q: the mask says %v", id, piece, !ok)
		}
	}
}
