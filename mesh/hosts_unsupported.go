//go:build !linux || static

package mesh

import (
	"github.com/weft/weft/internal/mpi"
	"github.com/weft/weft/internal/process"
)

func joinCluster(*process.Job, *faults) (cluster, error) { return nil, mpi.ErrUnsupported }
