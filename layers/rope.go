package layers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/device"
)

// Rope is a rotary position embedding. At position p, values i and i+HeadDim/2
// of a head turn by p × Frequencies[i]. The zero Rope is none.
type Rope struct {
	Frequencies []float32
	// Scale multiplies the rotated values. The default is 1.
	Scale float32
	// Context is the longest sequence that it was made for: the config's, or
	// what YaRN stretches the original one to if that is more.
	Context int
}

// RopeConfig is the keys of a Hugging Face config that describe a [Rope], in
// both their older and their newer spellings. Embed it in a family's config.
type RopeConfig struct {
	Theta      float64         `json:"rope_theta"`
	Scaling    *RopeParameters `json:"rope_scaling"`
	Parameters *RopeParameters `json:"rope_parameters"`
	Context    int             `json:"max_position_embeddings"`
	Partial    float64         `json:"partial_rotary_factor"`
	// OriginalContext outranks the one in the parameters.
	OriginalContext int `json:"original_max_position_embeddings"`
}

// RopeParameters is the object under "rope_parameters" or "rope_scaling". It is
// filled from JSON alone, so that it can learn new keys.
type RopeParameters struct{ keys ropeKeys }

type ropeKeys struct {
	Type            string   `json:"rope_type"`
	OlderType       string   `json:"type"`
	Theta           float64  `json:"rope_theta"`
	Partial         float64  `json:"partial_rotary_factor"`
	Factor          *float64 `json:"factor"`
	LowFrequency    float64  `json:"low_freq_factor"`
	HighFrequency   float64  `json:"high_freq_factor"`
	OriginalContext int      `json:"original_max_position_embeddings"`

	yarn yarn
}

// UnmarshalJSON reads the object as transformers does.
func (p *RopeParameters) UnmarshalJSON(data []byte) error {
	return cmp.Or(json.Unmarshal(data, &p.keys), p.keys.yarn.read(data))
}

// Rope works out the frequencies for heads of a width. The types "default",
// "linear", "llama3" and "yarn" are supported.
func (c RopeConfig) Rope(headDim int) (Rope, error) {
	rope, err := c.rope(headDim)
	if slices.ContainsFunc(rope.Frequencies, func(f float32) bool { return !(f >= 0 && f <= maxFrequency) }) {
		return Rope{}, errors.New("rope_theta or a factor of the rope is so extreme that its angles overflow")
	}
	return rope, err
}

// maxFrequency times any position is a finite float32.
const maxFrequency = math.MaxFloat32 / math.MaxInt32

func (c RopeConfig) rope(headDim int) (Rope, error) {
	// As in transformers, a rope_scaling that says anything replaces all of rope_parameters.
	none := &RopeParameters{}
	p := cmp.Or(cmp.Or(c.Scaling, none).keys, cmp.Or(c.Parameters, none).keys)
	theta, kind := cmp.Or(p.Theta, c.Theta, 10000), cmp.Or(p.Type, p.OlderType, "default")
	switch {
	case headDim < 2 || headDim > device.MaxHeadDim:
		return Rope{}, fmt.Errorf("a head's width must be from 2 to %d, not %d", device.MaxHeadDim, headDim)
	case theta <= 0:
		return Rope{}, fmt.Errorf("rope_theta must be positive, not %v", theta)
	case cmp.Or(p.Partial, c.Partial, 1) != 1:
		return Rope{}, errors.New("a partial_rotary_factor other than 1 is not supported")
	}

	original, factor := cmp.Or(c.OriginalContext, p.OriginalContext, c.Context), *cmp.Or(p.Factor, new(0.0))
	var slowdown func(frequency float64) float64
	switch kind {
	case "default":
		factor, slowdown = 1, func(float64) float64 { return 1 }
	case "linear":
		slowdown = func(float64) float64 { return 1 / factor }
	case "llama3":
		if p.LowFrequency <= 0 || p.HighFrequency < p.LowFrequency {
			return Rope{}, errors.New("rope type llama3 needs 0 < low_freq_factor ≤ high_freq_factor")
		}
		// Waves that turn often within the original context keep their pace,
		// the slowest take the whole factor, and those between are blended.
		slowdown = func(frequency float64) float64 {
			turns := float64(original) * frequency / (2 * math.Pi)
			if turns >= p.HighFrequency {
				return 1
			}
			kept := max((turns-p.LowFrequency)/(p.HighFrequency-p.LowFrequency), 0)
			return kept + (1-kept)/factor
		}
	case "yarn":
		return p.yarn.rope(headDim, theta, *cmp.Or(p.Factor, new(float64(c.Context)/float64(original))), original, c.Context)
	default:
		return Rope{}, fmt.Errorf("rope type %.40q is not supported: weft has default, linear, llama3 and yarn", kind)
	}
	if factor <= 0 {
		return Rope{}, fmt.Errorf("rope type %s needs a positive factor", kind)
	}

	rope := Rope{Frequencies: make([]float32, headDim/2), Context: c.Context}
	for i := range rope.Frequencies {
		f := float64(1 / period(i, headDim, theta))
		rope.Frequencies[i] = float32(f * slowdown(f))
	}
	return rope, nil
}

// period is the positions that wave i takes to turn by a radian. It is rounded
// where transformers rounds: an ulp here is an angle at 100,000 tokens.
func period(i, headDim int, theta float64) float32 {
	return float32(math.Pow(theta, float64(float32(2*i)/float32(headDim))))
}
