//go:build !noasm

package kernel

import "golang.org/x/sys/cpu"

// vnni says which instruction sets can multiply pairs of integers and add them in one step.
var vnni = [len(implementations)]bool{useAVX2: cpu.X86.HasAVXVNNI, useAVX512: cpu.X86.HasAVX512VNNI}

func supported() []implementation {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA || !x.HasBMI2: // F16C is older than all three
		return []implementation{useGo}
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512BW && x.HasAVX512VL:
		return []implementation{useAVX512, useAVX2, useGo}
	}
	return []implementation{useAVX2, useGo}
}
