// Package train fine-tunes a model on a file of JSON Lines, and saves a Hugging Face folder or a PEFT adapter.
//
// [Run] is the whole of it. Each step takes a batch of the file's rows, deals them out among the replicas, and
// packs each replica's into micro-batches with no padding. The loss is the mean over all the step's counted
// tokens, so the mesh, the replicas and the micro-batches change only the rounding.
//
// Which rows a step takes follows from the seed and the step's number alone. A save therefore
// resumes on any mesh, and the run ends where an unbroken one does.
//
// For another loss or optimiser, write the loop with packages autograd and optim.
package train
