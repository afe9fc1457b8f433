package models

// Stats is what a model is doing, and has done since it was loaded. It leaves out embeddings.
// In a process that does not lead it is all zeros.
type Stats struct {
	// Running is the requests in the batch, which has MaxBatch places. Waiting is the others.
	Running, Waiting, MaxBatch int
	// These are tokens of the KV cache, in whole pages. Running requests hold CacheUsed, and the prefix
	// cache alone holds CacheCached. There is memory for CacheAllocated, which grows to CacheCapacity.
	CacheUsed, CacheCached, CacheAllocated, CacheCapacity int
	// Steps counts the passes of the network. PromptTokens includes CachedTokens, which were not read.
	Steps, PromptTokens, CachedTokens, GeneratedTokens int
	// Preemptions counts the times that a request gave up its pages. Drafted is the tokens that
	// speculation has proposed, of which Accepted were right.
	Preemptions, Drafted, Accepted int
}

// Stats does not wait for the step in progress.
func (m *Model) Stats() Stats { return Stats(m.engine.Stats()) }

// Done is closed once the model takes no more requests, and has ended those that it had: it was closed,
// or its mesh has failed. An idle model notices that too.
func (m *Model) Done() <-chan struct{} { return m.engine.Done() }

// Err is nil while the model takes requests. From before any request ends by it, it is the cause of
// the failure, or [mesh.ErrClosed].
func (m *Model) Err() error { return m.engine.Err() }
