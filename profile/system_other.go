//go:build !linux

package profile

import (
	"context"
	"os"

	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/cpu"
)

func detectSystem(ctx context.Context) Hardware {
	h := systemMemory()
	h.Vector, h.Celsius = vectorSets(), chipCelsius(ctx)
	describeChip(&h)
	return h
}

func systemMemory() (h Hardware) {
	if m, err := mem.VirtualMemory(); err == nil {
		h.HostMemoryBytes, h.MemoryBytes, h.FreeBytes = int64(m.Total), int64(m.Total), int64(m.Available)
	}
	return h
}

func systemLoad(ctx context.Context) Load {
	load := Load{Celsius: chipCelsius(ctx)}
	self := process.Process{Pid: int32(os.Getpid())}
	if m, err := self.MemoryInfoWithContext(ctx); err == nil {
		load.ProcessBytes = int64(m.RSS)
	}
	return load
}

// vectorSets names instruction sets as Linux does.
func vectorSets() []string {
	var sets []string
	for _, set := range []struct {
		name    string
		present bool
	}{
		{"neon", cpu.ARM64.HasASIMD},
		{"sse2", cpu.X86.HasSSE2},
		{"avx", cpu.X86.HasAVX},
		{"avx2", cpu.X86.HasAVX2},
		{"fma", cpu.X86.HasFMA},
		{"avx512f", cpu.X86.HasAVX512F},
		{"asimddp", cpu.ARM64.HasASIMDDP},
	} {
		if set.present {
			sets = append(sets, set.name)
		}
	}
	return sets
}
