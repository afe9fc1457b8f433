package device

// Sparse is a device on which memory costs only as far as it is touched.
type Sparse interface {
	// AllocSparse is Alloc in the smallest pages, which are slower to stream.
	AllocSparse(bytes int) (Ptr, error)
}

// AllocSparse allocates memory of which little may ever be touched.
func AllocSparse(d Device, bytes int) (Ptr, error) {
	if sparse, ok := d.(Sparse); ok {
		return sparse.AllocSparse(bytes)
	}
	return d.Alloc(bytes)
}
