package mesh

// Done is closed once the mesh has failed or been closed. That needs no call in progress, so an
// idle server learns from it that another process has died.
func (m *Mesh) Done() <-chan struct{} { return m.faults.known }

// Err is nil until [Mesh.Done] is closed, and then the cause, which is [ErrClosed] if there was no fault.
func (m *Mesh) Err() error { return m.faults.summary() }
