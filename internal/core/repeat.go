package core

import "github.com/weft/weft/internal/device"

// Request is all that decides what an all-reduce with a destination does.
type Request struct {
	X, Into         *Tensor
	Axis            Axis
	Named, Defaults Method
	Reduce          device.Reduction
	Links           int
}

// Repeat is a request that passed its checks, and the one op that it became.
type Repeat struct {
	Request
	Op *device.Exchange
}
