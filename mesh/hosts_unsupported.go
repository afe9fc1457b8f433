//go:build !linux || static

package mesh

import (
	"context"

	"github.com/weft/weft/internal/mpi"
	"github.com/weft/weft/internal/process"
)

func joinCluster(context.Context, *process.Job, *faults) (cluster, error) {
	return nil, mpi.ErrUnsupported
}
