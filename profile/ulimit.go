package profile

import (
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"
)

// ulimits returns the soft limits of ulimit -v and -d, less what the process has
// mapped under each.
func (t tree) ulimits() (virtual, data Allowance) {
	limits, status := t.text("proc/self/limits"), fields(t.text("proc/self/status"))
	read := func(name, usage string) Allowance {
		// Max address space         2147483648           unlimited            bytes
		_, rest, _ := strings.Cut(limits, name)
		soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		limit := natural(soft)
		return Allowance{limit, max(limit-kibibytes(status[usage]), 0)}
	}
	return read("Max address space", "VmSize"), read("Max data size", "VmData")
}

// fitToRuntime turns what the kernel would still let this process map into what
// Go's heap can use. Go ends the process when the kernel refuses it memory, so
// these figures err on the low side.
func (l *Limits) fitToRuntime() {
	if l.Virtual.Bytes == 0 && l.Data.Bytes == 0 {
		return
	}
	// The heap maps memory a chunk at a time, out of address space that it reserves
	// an arena at a time.
	const chunk = 4 << 20
	arena := int64(64 << 20)
	if strconv.IntSize == 32 {
		arena = chunk
	}
	outsideHeap := int64(8+runtime.NumCPU()) << 20 // the runtime's tables, and a stack for each thread to come
	idle := idleHeap()
	fit := func(a *Allowance, unit int64) {
		if a.Bytes > 0 {
			usable := a.FreeBytes - outsideHeap - a.FreeBytes/10 // a tenth goes to garbage and to gaps in the heap
			a.FreeBytes = max(usable, 0)/unit*unit + idle
		}
	}
	fit(&l.Virtual, arena)
	fit(&l.Data, chunk)
}

// idleHeap returns the bytes that Go has mapped and can use again. It never
// unmaps them, so the kernel counts them as taken.
func idleHeap() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
