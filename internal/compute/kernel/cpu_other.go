//go:build noasm || !(amd64 || arm64)

package kernel

func supported() []implementation { return []implementation{useGo} }
