package process

import (
	"golang.org/x/sys/unix"
)

// Share maps the memory. Every member asks once, for the same size.
func (m *Memory) Share(bytes int) (_ []byte, err error) {
	if err := m.File.Truncate(int64(bytes)); err != nil {
		return nil, err
	}
	m.mapped, err = unix.Mmap(int(m.File.Fd()), 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return m.mapped, err
}

func (m *Memory) unmap() error {
	if m.mapped == nil {
		return nil
	}
	return unix.Munmap(m.mapped)
}
