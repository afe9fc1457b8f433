// Package autograd computes gradients, on any mesh.
//
// [Grad] runs a function with a tape on the rank. Each operation on a leaf, or on what was computed
// from one, leaves a node there, and Grad then walks them back. The model's code does not change,
// and outside Grad nothing is recorded.
//
// A gradient is a distributed tensor like any other:
//
//	a value that is    has a gradient that is
//	sharded            sharded in the same way
//	a partial sum      replicated
//	replicated         a partial sum, until something needs it whole
//
// The collectives of the backward pass follow from that table, and nobody writes them.
package autograd
