//go:build !noasm

package kernel

// Go itself requires NEON on arm64.
func supported() []implementation { return []implementation{useNEON, useGo} }
