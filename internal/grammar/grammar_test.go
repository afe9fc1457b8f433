package grammar

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCombinators(t *testing.T) {
	a, v := Text("a"), testVocabulary()
	for _, c := range []struct {
		g         *Grammar
		good, bad texts
	}{
		{Sequence(), texts{""}, texts{"a"}},
		{Sequence(Text(""), Optional(a), a), texts{"a", "aa"}, texts{"", "aaa"}},
		{Repeat(Choice(a, Text("ab")), 2, 3), texts{"aab", "ababa"}, texts{"ab", "aaaa"}},
		{Repeat(Optional(a), 1, Unlimited), texts{"", "aaa"}, texts{"b"}},
		{Choice(Sequence(a, Choice()), Repeat(Choice(), 0, 2)), texts{""}, texts{"a"}},
		{Sequence(FreeText("</think>"), Text("</think>"), a), texts{"</think>a", "\"日\n<</thin</think>a"}, texts{"</think></think>a", "\xff</think>a"}},
	} {
		start := v.Start(c.g)
		for _, text := range c.good {
			requireAcceptedInRandomTokens(t, start, text, rand.New(rand.NewPCG(1, 1)))
		}
		for _, text := range c.bad {
			assert.False(t, accepts(start, text), text)
		}
		walk(t, start, rand.New(rand.NewPCG(1, 1)), func(s State) { requireExactMask(t, s) })
	}
}

func TestSpecialTokensAreNeverText(t *testing.T) {
	v := testVocabulary()
	s := v.Start(Sequence(FreeText(), Token(specialID), mustCompile(t, `{"type":"string"}`)))
	for _, step := range []struct {
		special, ends bool
		next          int
	}{{true, false, 'x'}, {true, false, specialID}, {false, false, '"'}, {false, false, '"'}, {false, true, otherEndID}, {false, true, endID}} {
		mask := s.Allowed()
		require.Equal(t, []bool{step.special, step.ends, step.ends}, []bool{has(mask, specialID), has(mask, endID), has(mask, otherEndID)})
		require.Equal(t, step.ends, len(members(mask)) == 2)
		requireExactMask(t, s)
		s, _ = s.Next(step.next)
	}
	for _, id := range []int{-1, 'a', len(v.pieces)} {
		same, ok := s.Next(id)
		require.False(t, ok)
		require.Equal(t, s, same)
	}
}

func TestTokensLongerThanAStringMayBe(t *testing.T) {
	long := bytes.Repeat([]byte("x"), maxPlain+2)
	v := NewVocabulary(append(testPieces(), long, append(long[:40:40], '"'), append(long[:20:20], `\n`...)), []int{endID})
	s, _ := v.Start(mustCompile(t, `{"maxLength":140}`)).Next('"')
	for left := 140; left >= 0; left-- {
		require.Equal(t, left >= len(long), has(s.Allowed(), len(v.pieces)-3))
		requireExactMask(t, s)
		s, _ = s.Next('x')
	}
}

func TestVocabulariesThatLackBytes(t *testing.T) {
	without := func(b byte) *Vocabulary {
		pieces := testPieces()
		pieces[b] = nil
		return NewVocabulary(pieces, []int{endID})
	}
	anything := mustCompile(t, `{}`)
	assert.ErrorContains(t, NewVocabulary(testPieces(), nil).Check(anything), "no end-of-sequence token")
	assert.ErrorContains(t, without('}').Check(anything), "the byte 0x7d")
	assert.ErrorContains(t, without(0xC3).Check(mustCompile(t, `{"const":"é"}`)), "the byte 0xc3")
	assert.NoError(t, without('\t').Check(anything))

	// A character that could not be finished is never begun, and an escape spells it.
	v, g := without(0xA9), mustCompile(t, `{"pattern":"^é$"}`)
	require.NoError(t, v.Check(g))
	s, _ := v.Start(g).Next('"')
	assert.False(t, has(s.Allowed(), 0xC3))
	assert.True(t, accepts(s, `\u00e9"`))
}

func TestStatesOutliveForgetting(t *testing.T) {
	const schema = `{"type":"array","items":{"anyOf":[{"type":"string","maxLength":30},{"$ref":"#"}]},"maxItems":9}`
	v, g := testVocabulary(), mustCompile(t, schema)
	v.maxHeld = 1 << 18
	var group sync.WaitGroup
	for seed := range uint64(8) {
		group.Go(func() {
			want, _ := walk(t, testVocabulary().Start(g), rand.New(rand.NewPCG(seed, 0)), nil)
			got, _ := walk(t, v.Start(g), rand.New(rand.NewPCG(seed, 0)), nil)
			assert.Equal(t, string(want), string(got))
		})
	}
	group.Wait()
	assert.Greater(t, v.serial, uint64(2*len(v.stacks)), "it forgot")
	assert.Less(t, v.held, 4*v.maxHeld)
}

func TestAMaskThatTakesTooLongIsStillSound(t *testing.T) {
	v := testVocabulary()
	v.maxWork = 0
	for _, c := range schemaCases[:8] {
		reference, err := validator(c.schema)
		require.NoError(t, err)
		require.NotZero(t, requireValidWalks(t, v.Start(mustCompile(t, c.schema)), c.schema, reference, 5))
	}
}

func TestAWarmStepAllocatesNothing(t *testing.T) {
	start := testVocabulary().Start(mustCompile(t, `{"type":"object"}`))
	assert.Zero(t, testing.AllocsPerRun(5, func() {
		s := start
		for _, b := range []byte(`{"a": [1, "b"]}`) {
			s.Allowed()
			s, _ = s.Next(int(b))
		}
	}))
}

func TestArguments(t *testing.T) {
	const schema = `{"properties":{"s":{"type":["string","null"],"minLength":5},"e":{"enum":["a\"","b"]},"n":{"type":"array","items":{"type":"string"}}},
		"required":["s"],"additionalProperties":{"type":"integer"}}`
	v := testVocabulary()
	g, err := Arguments([]byte(schema), &Tags{KeyOpen: Text("<"), KeyClose: Text(">"), ValueClose: Text("\n</>"), ValueEnd: "</>"})
	require.NoError(t, err)
	start := v.Start(g)
	for _, text := range []string{"<s>null\n</>", "<s>\"two\"\nlines\\\n</><e>a\"\n</><n>[\"x\"]\n</><other>1\n</>"} {
		requireAcceptedInRandomTokens(t, start, text, rand.New(rand.NewPCG(1, 1)))
	}
	for _, text := range []string{"", "<s>abc\n</>", "<s>abc</>def\n</>", "<s>null\n</><e>\"b\"\n</>", "<s>null\n</><s>1\n</>", "<s>null\n</><a b>1\n</>"} {
		assert.False(t, accepts(start, text), text)
	}
	walk(t, start, rand.New(rand.NewPCG(1, 1)), func(s State) { requireExactMask(t, s) })

	g, err = Arguments([]byte(`{}`), nil)
	require.NoError(t, err)
	assert.Equal(t, []bool{true, false}, []bool{accepts(v.Start(g), `{"a":1}`), accepts(v.Start(g), `1`)})
	_, err = Arguments([]byte(`{"type":"string"}`), nil)
	assert.ErrorContains(t, err, "no value fits")
}
