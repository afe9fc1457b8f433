// Package peft knows the files of Hugging Face's PEFT library: what an adapter's tensors are
// called, and what its config means.
package peft

import "strings"

// The files of an adapter.
const (
	ConfigFile  = "adapter_config.json"
	WeightsFile = "adapter_model.safetensors"
)

// The matrices of a module.
const (
	A = "lora_A"
	B = "lora_B"
)

// MaxRank is far above any rank that saves work.
const MaxRank = 4096

const prefix = "base_model.model."

// renamed is how the names in older checkpoints begin, and how transformers' modules' do.
var renamed = [][2]string{
	{"h.", "transformer.h."},
	{"language_model.model.", "model.language_model."},
	{"language_model.layers.", "model.language_model.layers."},
}

// Canonical is the name that transformers has today for a module, which PEFT goes by.
func Canonical(module string) string {
	for _, start := range renamed {
		if rest, ok := strings.CutPrefix(module, start[0]); ok {
			return start[1] + rest
		}
	}
	return module
}

// ModuleOf is the module whose weight a checkpoint's tensor is. Any other tensor keeps its name.
func ModuleOf(tensor string) (module string, isWeight bool) {
	module, isWeight = strings.CutSuffix(tensor, ".weight")
	return Canonical(module), isWeight
}

// TensorName is that of a module's A or B.
func TensorName(module, matrix string) string { return prefix + module + "." + matrix + ".weight" }

// Split is the inverse of [TensorName].
func Split(tensor string) (module string, ok bool) {
	for _, matrix := range []string{A, B} {
		if rest, found := strings.CutSuffix(tensor, "."+matrix+".weight"); found {
			return strings.CutPrefix(rest, prefix)
		}
	}
	return "", false
}

// HasEnd reports whether a module's name ends with some whole parts.
func HasEnd(module, end string) bool { return strings.HasSuffix("."+module, "."+end) }
