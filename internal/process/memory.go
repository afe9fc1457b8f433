package process

import (
	"errors"
	"os"
)

// Memory is a file that the members on one host map.
type Memory struct {
	File   *os.File
	mapped []byte
}

// Close unmaps the memory, which goes once every member has.
func (m *Memory) Close() error {
	if m.File == nil {
		return nil
	}
	return errors.Join(m.unmap(), m.File.Close())
}
