package doctor

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
)

const unknown = "unknown"

// A page is text in sections of labelled rows. Whatever goes in stays one
// printable line.
type page struct{ strings.Builder }

func (p *page) section(title string) {
	if p.Len() > 0 {
		p.WriteByte('\n')
	}
	fmt.Fprintln(p, status.Printable(title))
}

func (p *page) row(label, format string, args ...any) {
	fmt.Fprintf(p, "  %-13s %s\n", label, status.Printable(fmt.Sprintf(format, args...)))
}

// WriteText writes the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	var p page
	r.describeMachine(&p)
	r.describeSettings(&p)
	r.describeCapacity(&p)
	if r.Model != nil {
		r.Model.describe(&p, r.MemoryBudget)
	}
	if r.Link != nil {
		r.Link.describe(&p)
	}
	if len(r.Warnings) > 0 {
		p.section("Warnings")
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&p, "  %s\n", status.Printable(warning))
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (r *Report) describeMachine(p *page) {
	p.section("Machine")
	p.row("name", "%s (%s/%s)", r.Name, r.OS, r.Arch)
	if r.Chip != r.Name {
		p.row("chip", "%s", r.Chip)
	}
	switch {
	case r.Cores == 0:
		p.row("cores", unknown)
	case r.EfficiencyCores > 0:
		p.row("cores", "%d fast and %d efficiency", r.FastCores, r.EfficiencyCores)
	default:
		p.row("cores", "%d, all of one kind", r.FastCores)
	}
	vector := cmp.Or(strings.Join(r.Vector, " "), "none found")
	if r.Kernels != "" {
		vector += "; swarm runs its " + r.Kernels + " kernels"
	}
	p.row("vector", "%s", vector)
	if r.MemoryBytes == 0 {
		p.row("memory", unknown)
	} else {
		p.row("memory", "%s, %s free", size(r.MemoryBytes), size(r.FreeBytes))
	}
	p.row("limits", "%s", limits(r.Hardware))
	if r.Throttling != "" {
		p.row("temperature", "%s; slowed by %s", celsius(r.Celsius), r.Throttling)
	} else {
		p.row("temperature", "%s; no throttling reported", celsius(r.Celsius))
	}
	p.row("bandwidth", "%s GB/s (%s)", status.Figure(r.CPU.GBPS), source(r.CPU.Source))
	if r.CPU.GFLOPS > 0 {
		p.row("arithmetic", "%s GFLOP/s (measured on %d of the cores)", status.Figure(r.CPU.GFLOPS), r.Threads)
	}
	if len(r.GPUs) == 0 {
		p.row("GPU", "none found")
	}
	for i, g := range r.GPUs {
		describeGPU(p, g, r.GPUPeaks[i])
	}
	p.row("hardware id", "%s", r.HardwareID)
}

func describeGPU(p *page, g profile.GPU, peaks roofline.Peaks) {
	memory := fmt.Sprintf("%s, %s free", size(g.MemoryBytes), size(g.FreeBytes))
	switch {
	case g.Shared:
		memory = "shares the machine's memory"
	case g.MemoryBytes == 0:
		memory = "memory unknown"
	}
	if g.Celsius > 0 {
		memory += ", " + celsius(g.Celsius)
	}
	if g.Busy {
		memory += ", in use by another process"
	}
	p.row("GPU", "%s: %s, %.0f%% load", g.Name, memory, 100*g.Load)
	p.row("", "%s GFLOP/s and %s GB/s (%s)", status.Figure(peaks.GFLOPS), status.Figure(peaks.GBPS), source(peaks.Source))
}

func limits(h profile.Hardware) string {
	var all []string
	if h.Limits.MemoryBytes > 0 {
		all = append(all, size(h.Limits.MemoryBytes)+" of memory")
		if h.HostMemoryBytes > 0 {
			all[0] += " (the host has " + size(h.HostMemoryBytes) + ")"
		}
	}
	if v := h.Limits.Virtual; v.Bytes > 0 {
		all = append(all, fmt.Sprintf("ulimit -v of %s (%s left)", size(v.Bytes), size(v.FreeBytes)))
	}
	if d := h.Limits.Data; d.Bytes > 0 {
		all = append(all, fmt.Sprintf("ulimit -d of %s (%s left)", size(d.Bytes), size(d.FreeBytes)))
	}
	if h.Limits.CPUQuota > 0 {
		all = append(all, fmt.Sprintf("a CPU quota of %.4g", h.Limits.CPUQuota))
	}
	if h.Limits.PinnedCores > 0 {
		all = append(all, fmt.Sprintf("pinned to %d of the cores", h.Limits.PinnedCores))
	}
	if h.Limits.AddressBytes > 0 {
		all = append(all, "a 32-bit process")
	}
	return cmp.Or(strings.Join(all, ", "), "none")
}

func (r *Report) describeSettings(p *page) {
	p.section("A worker here would use")
	setting := func(label string, value any, reason string) { p.row(label, "%-14v %s", value, reason) }
	setting("profile", r.Profile, r.Reasons.Profile)
	setting("batch", fmt.Sprintf("%d x %d", r.BatchSize, r.AccumulationSteps), "the profile's batch size and accumulation steps")
	setting("threads", r.Threads, r.Reasons.Threads)
	setting("training", r.Device, r.Reasons.Device)
	setting("second role", r.SecondDevice, r.Reasons.SecondDevice)
	budget := unknown
	if r.MemoryBudget > 0 {
		budget = size(r.MemoryBudget)
	}
	setting("memory", budget, r.Reasons.MemoryBudget)
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func celsius(degrees float64) string {
	if degrees == 0 {
		return unknown
	}
	return fmt.Sprintf("%.0f °C", degrees)
}

func source(s roofline.Source) string {
	return map[roofline.Source]string{roofline.Measured: "measured", roofline.Table: "from the table", roofline.Guess: "a guess"}[s]
}
