package device

// AllocSparse allocates memory of which little may ever be touched.
func AllocSparse(d Device, bytes int) (Ptr, error) {
	if sparse, ok := d.(Sparse); ok {
		return sparse.AllocSparse(bytes)
	}
	return d.Alloc(bytes)
}
