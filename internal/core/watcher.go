package core

// Watcher is told all that could make another rank's work differ from this one's.
type Watcher interface {
	// Placed is called with the layout of each new tensor.
	Placed(Layout)
	// Asked is called when the program reads its index along an axis.
	Asked(Axis)
}
