package core

// The engine cuts its steps by these, and the planner prices the same steps.

// PromptChunk is the prompt tokens in one step: enough rows to keep the device
// busy, and few enough that other requests are not kept waiting.
func PromptChunk(accelerator bool) int {
	if accelerator {
		return 2048
	}
	return 512
}

// DecodeRows pads a decode batch, so that few sizes need a graph. Padding rows
// cost arithmetic, so small batches have none.
func DecodeRows(rows int) int {
	if rows > 8 {
		return (rows + 3) / 4 * 4
	}
	return rows
}
