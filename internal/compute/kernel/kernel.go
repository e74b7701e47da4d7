// Package kernel holds the vector routines under the native engine, the
// optimizer and the codecs.
//
// Each routine has assembly for AVX-512, AVX2 and NEON, generated from one
// description in gen, and a plain Go twin whose name ends in Go. The best that
// the CPU has is chosen at start, though the codecs' routines stop at AVX2. The
// noasm build tag leaves only the twins.
// Exported functions check the lengths that the assembly relies on.
package kernel

import "slices"

//go:generate go run ./gen

type implementation int

const (
	useGo implementation = iota
	useNEON
	useAVX2
	useAVX512
)

var implementations = [...]struct {
	name  string
	lanes int // floats in a vector
	panel int // columns that the matrix product works on at once
}{
	useGo:     {"go", 4, 16},
	useNEON:   {"neon", 4, 16},
	useAVX2:   {"avx2", 8, 16},
	useAVX512: {"avx512", 16, 64},
}

// Upper bounds on implementations' lanes and panel.
const (
	MaxLanes = 16
	maxPanel = 64
)

var active = supported()[0]

// Name returns the instruction set in use: "avx512", "avx2", "neon" or "go".
func Name() string { return implementations[active].name }

// Names returns the instruction sets that this CPU and build have, best first.
func Names() []string {
	var names []string
	for _, i := range supported() {
		names = append(names, implementations[i].name)
	}
	return names
}

// Use switches to one of [Names], for tests and benchmarks, and returns a
// function that switches back. Nothing else may be using the package, and
// packed [Weights] do not survive the change.
func Use(name string) (restore func()) {
	previous := active
	active = supported()[slices.Index(Names(), name)]
	return func() { active = previous }
}
