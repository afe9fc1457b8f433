package device

// Program is a compiled list of ops. If it holds an [Exchange], every member
// of that group replays its own program at the same point.
type Program interface {
	// Replay queues the ops, and allocates nothing.
	Replay()
	Close()
}

// NewList is the plainest program: it runs the ops again, one by one.
func NewList(d Device, ops []Op) Program { return &list{d, ops} }

type list struct {
	device Device
	ops    []Op
}

func (l *list) Replay() {
	for _, op := range l.ops {
		l.device.Run(op)
	}
}

func (l *list) Close() { l.ops = nil }
