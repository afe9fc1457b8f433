package plan

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/schedule"
	"github.com/weft/weft/mesh"
)

// maxRanks is as many as a mesh of the meta device has.
const maxRanks = 1 << 16

// A machine is a mesh laid on a profile's grid.
type machine struct {
	*Profile
	shape mesh.Shape // rows and columns
	// levels is those that the groups along each axis use. They differ where
	// some groups straddle a boundary and others do not.
	levels [core.NumAxes][]int
}

func newMachine(p *Profile, shape mesh.Shape) (*machine, error) {
	if p == nil {
		return nil, errors.New("a profile is needed: see plan.LoadProfile")
	}
	if err := p.check(); err != nil {
		return nil, fmt.Errorf("profile %s: %w", p.Name, err)
	}
	m := &machine{Profile: p, shape: mesh.Shape{1, 1}}
	copy(m.shape, shape)
	switch rows, cols := m.shape[0], m.shape[1]; {
	case len(shape) > 2 || rows < 1 || cols < 1:
		return nil, fmt.Errorf("mesh %v: a mesh has one or two axes, each of at least one rank", shape)
	case rows > p.Devices()/cols:
		return nil, fmt.Errorf("mesh %v is larger than the grid of profile %s, which has room for %d", shape, p.Name, p.Devices())
	case rows > maxRanks/cols:
		return nil, fmt.Errorf("mesh %v: a plan has at most %d ranks", shape, maxRanks)
	}
	for axis := range core.NumAxes {
		for id := range m.size(core.All) {
			if first, step := m.group(axis, id); first == id && m.size(axis) > 1 {
				if level := p.levelOf(first, first+step*(m.size(axis)-1)); !slices.Contains(m.levels[axis], level) {
					m.levels[axis] = append(m.levels[axis], level)
				}
			}
		}
	}
	return m, nil
}

func (m *machine) size(axis core.Axis) int {
	return [...]int{m.shape[0], m.shape[1], m.shape[0] * m.shape[1]}[axis]
}

// group locates the members of a rank's group along an axis.
func (m *machine) group(axis core.Axis, id int) (first, step int) {
	cols := m.shape[1]
	return [...]int{id % cols, id - id%cols, 0}[axis], [...]int{cols, 1, 1}[axis]
}

func (m *machine) index(axis core.Axis, id int) int {
	first, step := m.group(axis, id)
	return (id - first) / step
}

// within is the number of devices at a level and inside it.
func (p *Profile) within(level int) int { return (&Profile{Grid: p.Grid[level:]}).Devices() }

// levelOf is the outermost level at which a group's coordinates differ. Its
// first and last members decide that, as the others lie between them.
func (p *Profile) levelOf(first, last int) (level int) {
	for first/p.within(level+1) == last/p.within(level+1) {
		level++
	}
	return level
}

// link is the time that the slowest group along an axis spends on the wire,
// when one rank's input travels as so many bytes.
func (m *machine) link(kind schedule.Kind, axis core.Axis, bytes int) (slowest float64) {
	w, s := float64(m.size(axis)), float64(bytes)
	for _, i := range m.levels[axis] {
		level := m.Grid[i]
		b := level.Bandwidth * level.Efficiency
		if level.Kind == FullMesh {
			b *= (w - 1) / float64(m.within(i)-1)
		}
		seconds := math.Log2(w) * level.Latency
		switch kind {
		case schedule.AllReduce:
			seconds = min(2*(w-1)*(level.Latency+s/(w*b)), 2*(seconds+s/b))
		case schedule.AllGather:
			seconds += (w - 1) * s / b
		case schedule.ReduceScatter, schedule.AllToAll:
			seconds += (w - 1) * s / (w * b)
		default: // a broadcast, or a barrier with its 0 bytes
			seconds += s / b
		}
		slowest = max(slowest, seconds)
	}
	return slowest
}
