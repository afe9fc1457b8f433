// Package core is the state behind a rank and a tensor.
//
// The exported packages declare their types as an [Opaque] of these, which
// lets them share everything here by a conversion while a user sees none of
// it. Nothing in core is safe for concurrent use: a rank is one goroutine.
package core
