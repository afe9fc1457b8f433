package layers

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/peft"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// AllLinear is the target that stands for every layer that [NewAdapter] can adapt.
const AllLinear = "all-linear"

// LoRAConfig describes a new adapter.
type LoRAConfig struct {
	// Rank is from 1 to 4,096.
	Rank int
	// Alpha scales each change by Alpha/Rank. The default is Rank.
	Alpha float64
	// Targets are modules' names, or their last parts, such as "q_proj" or "0.mlp.up_proj". Each
	// must name some layer. The default is [AllLinear].
	Targets []string
	Seed    uint64
}

// NewLoRA is [NewAdapter] for one that is yet to be trained, and so changes no result. As in PEFT, B is
// zero and A is uniform within ±1/√inputs. A depends only on the seed and the module's name.
func NewLoRA(r *mesh.Rank, c LoRAConfig) (*Adapter, error) {
	if c.Rank < 1 || c.Rank > peft.MaxRank || !(c.Alpha >= 0) {
		return nil, fmt.Errorf("LoRA needs a rank from 1 to %d and an alpha that is not negative, not %d and %v", peft.MaxRank, c.Rank, c.Alpha)
	}
	all, matched := len(c.Targets) == 0 || slices.Contains(c.Targets, AllLinear), map[string]bool{AllLinear: true}
	var changes []LowRank
	var known []string
	for _, p := range core.Inside(r).Parameters() {
		module, isWeight := peft.ModuleOf(p.Name)
		named, why := false, notAdaptable(p)
		for _, target := range c.Targets {
			if peft.HasEnd(module, target) {
				named, matched[target] = true, true
			}
		}
		if named && why != nil {
			return nil, fmt.Errorf("cannot adapt %s: %w", module, why)
		} else if why != nil || !isWeight {
			continue
		}
		if known = append(known, module[strings.LastIndex(module, ".")+1:]); named || all {
			changes = append(changes, c.initial(module, p))
		}
	}
	for _, target := range c.Targets {
		if !matched[target] {
			slices.Sort(known)
			return nil, fmt.Errorf("LoRA target %.60q names no layer: the model has %s", target, strings.Join(slices.Compact(known), ", "))
		}
	}
	return NewAdapter(r, changes...)
}

func (c *LoRAConfig) initial(module string, p *core.Parameter) LowRank {
	outputs, inputs := sides(p)
	random := rand.New(rand.NewPCG(c.Seed, uint64(crc32.ChecksumIEEE([]byte(module)))))
	a, bound := make([]float32, c.Rank*inputs), float32(1/math.Sqrt(float64(inputs)))
	for i := range a {
		a[i] = (2*random.Float32() - 1) * bound
	}
	return LowRank{
		Module: module, Scale: cmp.Or(c.Alpha/float64(c.Rank), 1),
		A: tensor.NewHost(a, tensor.Shape{c.Rank, inputs}), B: tensor.NewHost(make([]float32, outputs*c.Rank), tensor.Shape{outputs, c.Rank}),
	}
}
