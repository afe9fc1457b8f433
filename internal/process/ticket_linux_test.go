package process

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzTicket only parses: it looks at no descriptor.
func FuzzTicket(f *testing.F) {
	for _, text := range []string{
		"0,1,3,12345,false", "63,64,3,18446744073709551615,true", "1,2,3,4,true,later", "", "0,2,3,12345",
		"2,2,3,4,false", "-1,2,3,4,false", "0,0,3,4,false", "0,65,3,4,false", "0,2,-3,4,false",
	} {
		f.Add(text)
	}
	written := regexp.MustCompile(`^(\d{1,9}),(\d{1,9}),(\d{1,9}),(\d+),(true|false)(,|$)`)
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := parseTicket(text)
		if ok {
			require.True(t, 0 <= got.rank && got.rank < got.ranks && got.ranks <= 64 && got.socket >= 0, "%v", got)
			again, ok := parseTicket(got.String())
			require.True(t, ok)
			require.Equal(t, got, again)
		}

		fields := written.FindStringSubmatch(text)
		if fields == nil {
			return
		}
		var numbers [4]uint64
		for i := range numbers {
			var err error
			if numbers[i], err = strconv.ParseUint(fields[1+i], 10, 64); err != nil {
				require.False(t, ok, "a number is out of range")
				return
			}
		}
		want := ticket{int(numbers[0]), int(numbers[1]), int(numbers[2]), numbers[3], fields[5] == "true"}
		require.Equal(t, want.rank < want.ranks && want.ranks <= 64, ok)
		require.Equal(t, want, got)
	})
}
