package template

const (
	maxSourceBytes = 256 << 10
	maxNameBytes   = 256
	maxDepth       = 1024    // of statements, expressions, calls and values together
	maxRange       = 100_000 // as in Jinja's sandbox

	// These limits grow with the chat; see newMeter.
	baseSteps      = 1 << 24
	maxSteps       = 1 << 28
	baseValueBytes = 4 << 20
	maxValueBytes  = 64 << 20
	baseMadeBytes  = 256 << 20

	// A step is about the time to evaluate one name or operator, or to look at
	// bytesPerStep of a text.
	bytesPerStep = 16
	// A reference to a value takes slotBytes, a new small value about
	// objectBytes, and an entry of a map about entryBytes.
	slotBytes   = 16
	objectBytes = 64
	entryBytes  = 256
)

// A meter holds one rendering to the limits. It counts the bytes made whether or
// not they are still held.
type meter struct {
	steps, made, depth         int
	maxSteps, maxMade, longest int
	wanted                     bool // longest follows from Input.MaxBytes
}

// newMeter gives a message many steps, since some templates, such as Gemma 4's, go
// through the whole chat for each one.
func newMeter(in Input) meter {
	size := in.size()
	m := meter{
		maxSteps: min(baseSteps+2*size+len(in.Messages)<<15, maxSteps),
		longest:  min(baseValueBytes+16*size, maxValueBytes),
	}
	if 0 < in.MaxBytes && in.MaxBytes < min(size, m.longest)-baseValueBytes {
		m.longest, m.wanted = baseValueBytes+in.MaxBytes, true
	}
	m.maxMade = baseMadeBytes + 16*min(size, m.longest)
	return m
}

func (m *meter) step(n int) {
	if m.steps += n; m.steps > m.maxSteps {
		fail("it took more than the limit of %d steps", m.maxSteps)
	}
}

// read pays for one pass over a text.
func (m *meter) read(text string) { m.step(len(text) / bytesPerStep) }

// descend is a step that ascend must follow.
func (m *meter) descend() {
	if m.depth++; m.depth > maxDepth {
		panic(tooDeep())
	}
	m.step(1)
}

func (m *meter) ascend() { m.depth-- }

func tooDeep() fault { return faultf("it nests deeper than the limit of %d", maxDepth) }

func (m *meter) allocate(bytes int) {
	if m.made += bytes; m.made > m.maxMade {
		fail("it made more than the limit of %d bytes in all its values", m.maxMade)
	}
}

// fit checks that one value may have count parts of the given size.
func (m *meter) fit(count, size int) {
	switch {
	case size == 0 || count <= m.longest/size:
	case m.wanted:
		panic(refusal{ErrTooLong})
	default:
		fail("it made a value larger than the limit of %d bytes", m.longest)
	}
}

// push appends an item that may be new.
func (m *meter) push(items []value, item value) []value {
	m.fit(len(items)+1, slotBytes)
	m.allocate(objectBytes)
	return append(items, item)
}
