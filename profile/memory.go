package profile

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// An Allowance is one limit on memory, and how much of it is left.
type Allowance struct {
	Bytes     int64 `json:"bytes"` // zero is no limit
	FreeBytes int64 `json:"free_bytes"`
}

// A room is the memory that a process may still take under one bound.
type room struct {
	bytes         int64
	limit, remedy string // as a Plan's MemoryLimit and MemoryRemedy
	what          string // follows the figure, as in "the 2 GiB free"
}

// room returns the tightest bound on what the process may allocate, and the
// bytes that it may allocate and map from disk together.
func (h Hardware) room() (tightest room, withMapped int64) {
	tightest = room{h.FreeBytes, fmt.Sprintf("the machine has %s free", size(h.FreeBytes)), "close other programs, or use a machine with more memory", "free"}
	under := func(a Allowance, name, remedy string) {
		if a.Bytes > 0 && a.FreeBytes <= tightest.bytes {
			limit := fmt.Sprintf("%s is %s, of which %s is left", name, size(a.Bytes), size(a.FreeBytes))
			tightest = room{a.FreeBytes, limit, remedy, fmt.Sprintf("left of %s, %s", name, size(a.Bytes))}
		}
	}
	under(h.Limits.Cgroup, "the container's memory limit", "raise that limit (mem_limit in Compose, --memory in Docker, limits.memory in Kubernetes, MemoryMax in systemd)")
	if limit := h.Limits.AddressBytes; limit > 0 && limit < tightest.bytes {
		tightest = room{limit, "a 32-bit process can address " + size(limit), "use a 64-bit system and build", "that a 32-bit process can address"}
	}
	under(h.Limits.Virtual, "the limit on address space (ulimit -v)", "raise or remove ulimit -v (LimitAS in systemd)")
	withMapped = tightest.bytes // the last limit does not count mapped files
	under(h.Limits.Data, "the limit on data (ulimit -d)", "raise or remove ulimit -d (LimitDATA in systemd)")
	return tightest, withMapped
}

// memoryKnown reports whether anything could be read of the machine's memory.
func (h Hardware) memoryKnown() bool { return h.MemoryBytes > 0 || h.FreeBytes > 0 }

func (p *Plan) budgetMemory(h Hardware) {
	if !h.memoryKnown() {
		p.MemoryReason = "no cap, since memory could not be read"
		p.Warnings = append(p.Warnings, "memory could not be read, so nothing caps its use; give the worker --max-memory")
		return
	}
	r, withMapped := h.room()
	// A full machine must not read as one with no cap.
	p.MemoryBudget, p.MappedBudget = max(budget(r.bytes), 1), max(withMapped, 1)
	p.MemoryReason = fmt.Sprintf("%d%% of the %s %s", budgetPercent, size(r.bytes), r.what)
	p.MemoryLimit, p.MemoryRemedy = r.limit, r.remedy
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
