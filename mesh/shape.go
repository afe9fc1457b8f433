package mesh

import (
	"fmt"
	"strconv"
	"strings"
)

// Shape is a mesh's rows and columns. {4} is short for {4, 1}.
type Shape []int

// ParseShape reads "4" or "2x4".
func ParseShape(text string) (Shape, error) {
	var shape Shape
	for field := range strings.SplitSeq(strings.ToLower(text), "x") {
		n, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil {
			return nil, fmt.Errorf("mesh %q: write a number of ranks, such as 4, or rows x columns, such as 2x4", text)
		}
		shape = append(shape, n)
	}
	return shape, nil
}

// String is the form that [ParseShape] reads.
func (s Shape) String() string {
	fields := make([]string, len(s))
	for i, n := range s {
		fields[i] = strconv.Itoa(n)
	}
	return strings.Join(fields, "x")
}
