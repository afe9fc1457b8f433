package simd

// The functions here cut x into groups of so many elements, the last perhaps
// short, and give each an entry of another slice.

// GroupMaxima sets each entry to its group's [AbsMax].
func GroupMaxima(entries, x []float32, group int) {
	for i := range entries {
		entries[i] = AbsMax(x[i*group : min((i+1)*group, len(x))])
	}
}

// ScaleGroups multiplies each group by its entry.
func ScaleGroups(entries, x []float32, group int) {
	for i, s := range entries {
		part := x[i*group : min((i+1)*group, len(x))]
		Scale(part, part, s)
	}
}

// DivideGroups divides each group by its entry.
func DivideGroups(entries, x []float32, group int) {
	for i, s := range entries {
		part := x[i*group : min((i+1)*group, len(x))]
		Divide(part, part, s)
	}
}
