package status

import (
	"fmt"
	"math/bits"
	"strings"
)

// Telemetry writes a run as the one-record lines that the colibri dashboard
// reads. The zero value is ready, and has written no HITS line yet.
type Telemetry struct {
	updates []int64 // as of the last HITS line
}

// Lines returns HWINFO and TIERS for each connected worker, then the model's
// EMAP and HITS.
func (t *Telemetry) Lines(r *Run) string {
	const gb = 1e9
	var b strings.Builder
	for _, w := range r.Workers {
		if w.State == Gone {
			continue
		}
		h, tiers := w.Hardware, w.Tiers
		fmt.Fprintf(&b, "HWINFO %d %.1f %.1f %d %.1f %s|%s\n", h.Cores, float64(h.MemoryBytes)/gb, float64(h.FreeBytes)/gb,
			h.GPUs, float64(h.GPUMemoryBytes)/gb, field(h.Name), field(h.GPUName))
		fmt.Fprintf(&b, "TIERS %d %d %d %.2f %.2f\n", tiers.GPUTensors, tiers.RAMTensors, tiers.DiskTensors,
			float64(tiers.GPUBytes)/gb, float64(tiers.RAMBytes)/gb)
	}

	heat := r.Heat
	rows, cells := len(heat.Tensors), len(heat.Updates)
	if cells == 0 || cells != rows*heat.Columns || len(heat.Tiers) != rows {
		return b.String()
	}
	if len(t.updates) != cells {
		t.updates = make([]int64, cells)
	}
	emap, hits := make([]byte, cells), make([]byte, (cells+7)/8)
	for i, n := range heat.Updates {
		emap[i] = byte(heat.Tiers[i/heat.Columns]<<6 | min(bits.Len64(uint64(n)), 63))
		if n != t.updates[i] {
			hits[i/8] |= 1 << (i % 8)
		}
	}
	t.updates = heat.Updates
	fmt.Fprintf(&b, "EMAP %d %d %x\nHITS %[1]d %[2]d %[4]x\n", rows, heat.Columns, emap, hits)
	return b.String()
}

// field keeps a name from ending its line or its half of one.
func field(name string) string { return strings.ReplaceAll(Printable(name), "|", "/") }
