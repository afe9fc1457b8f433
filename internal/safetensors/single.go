package safetensors

// OpenFile opens one file, whatever its name.
func OpenFile(path string) (_ *Set, err error) {
	s := &Set{}
	if s.tensors, err = s.openFile(path); err != nil {
		return nil, err
	}
	return s, nil
}
