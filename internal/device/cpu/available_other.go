//go:build !linux

package cpu

func available() int { return unknownBytes }
