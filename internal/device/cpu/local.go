package cpu

import "github.com/weft/weft/internal/device"

// localTile is enough elements to be worth waking a thread for.
const localTile = 16 << 10

// local is the task that runs a [device.Local].
type local struct {
	workers     *workers
	op          *device.Local
	tiles, size int
	movers      []mover
}

func (d *Device) runLocal(op *device.Local) {
	l := &d.local
	count, size := op.Move.Count, localTile
	if rows := op.Move.Rows; rows != nil {
		count, size = rows.Count, max(1, localTile/max(1, rows.Width))
	}
	l.workers, l.op, l.tiles, l.size = d.workers, op, piecesOf(count, size), size
	l.movers = grow(&l.movers, d.workers.threads)
	d.workers.do(l.tiles, l)
}

func (l *local) run(thread int) {
	m := &l.movers[thread]
	m.buffers = &l.op.Buffers
	for t := l.workers.claim(); t < l.tiles; t = l.workers.claim() {
		m.tile(&l.op.Move, t, l.size)
	}
}
