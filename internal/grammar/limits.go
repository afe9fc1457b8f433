package grammar

import "fmt"

const (
	maxSchemaBytes = 1 << 20
	maxNesting     = 128    // of the schema's JSON
	maxDepth       = 10_000 // of schemas within schemas, through references
	maxBranches    = 1024   // for one value, since a mask may have to follow them all
	// maxWork bounds the time and memory of one compilation. A step keeps about
	// bytesPerStep at most.
	maxWork      = 4 << 20
	bytesPerStep = 16
)

// A refusal is the panic that ends a compilation.
type refusal struct{ error }

func refuse(path, format string, args ...any) {
	if len(path) > 300 {
		path = fmt.Sprintf("%.200s…", path)
	}
	panic(refusal{fmt.Errorf("%s: "+format, append([]any{path}, args...)...)})
}

// A budget is the steps of work that are left.
type budget int

type exhausted struct{}

func (work *budget) spend(steps int) {
	if *work -= budget(steps); *work < 0 {
		panic(exhausted{})
	}
}
