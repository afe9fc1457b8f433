package hub

import (
	"context"
	"fmt"
)

const adapterWeightsFile = "adapter_model.safetensors"

// lookupAdapter is [cache.lookup] for a fetch that takes an adapter in the place of a model.
func (c cache) lookupAdapter(revision string) (s snapshot, isAdapter bool, lack error) {
	s, err := c.resolve(revision)
	if err != nil || !s.has(adapterFile) {
		return s, false, nil //nolint:nilerr // Looking for a model says so.
	} else if !s.has(adapterWeightsFile) {
		lack = fmt.Errorf("%s is missing", adapterWeightsFile)
	}
	return s, true, lack
}

func (d downloader) fillAdapter(ctx context.Context) error {
	found, err := d.obtain(ctx, adapterWeightsFile)
	if err == nil && !found {
		err = fmt.Errorf("it is an adapter with no %s: if it has .bin weights, save them again with PEFT's save_pretrained", adapterWeightsFile)
	}
	return err
}
