package layers

import "github.com/weft/weft/internal/core"

// Master implements [core.Mastered].
func (p *part) Master() *core.Tensor { return p.master }
