package main

import (
	"os"
	"runtime/debug"

	"github.com/swarm/swarm/profile"
)

// collectWithinUlimits makes the garbage collector work harder as the heap nears
// ulimit -v or -d. Past either, Go cannot report an error and ends the process.
func collectWithinUlimits() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	limits := profile.DetectMemory().Limits
	for _, limit := range []profile.Allowance{limits.Virtual, limits.Data} {
		if limit.Bytes > 0 {
			debug.SetMemoryLimit(min(limit.FreeBytes, debug.SetMemoryLimit(-1)))
		}
	}
}
