package doctor

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/watch/status"
)

func (r *Report) describeCapacity(p *page) {
	p.section(fmt.Sprintf("Largest Llama for a worker here, at batch 1 and context %d", familyContext))
	shape := func(label string, s *Shape, how string) {
		switch {
		case s != nil:
			p.row(label, "%s parameters in %s: %d layers of width %d%s", count(s.Parameters), size(s.MemoryBytes), s.Layers, s.Width, how)
		case r.MemoryBudget == 0:
			p.row(label, "unknown, as memory is")
		default:
			p.row(label, "none fits the memory budget")
		}
	}
	shape("to train", r.LargestTrained, "")
	if r.LargestOnGPU != nil {
		shape("on the GPU", r.LargestOnGPU, ", roughly")
	}
	baseBits := 16
	if r.LargestFineTuned != nil && r.LargestFineTuned.Quantized {
		baseBits = 8
	}
	shape("to fine-tune", r.LargestFineTuned, fmt.Sprintf(", held in %d bits, with LoRA rank %d", baseBits, fineTuneRank))

	g := r.Generation
	p.section(fmt.Sprintf("Generation on the CPU, estimated as bandwidth (%s) over model size", source(r.CPU.Source)))
	var bits, speeds, sizes strings.Builder
	for _, at := range g.Precisions {
		fmt.Fprintf(&bits, "%-10s", fmt.Sprintf("%d-bit", at.Bits))
		fmt.Fprintf(&speeds, "%-10s", status.Figure(at.BillionSpeed))
		fmt.Fprintf(&sizes, "%-10s", count(at.LargestParameters))
	}
	p.row("weights", "%s(swarm generates from 32 and 16)", &bits)
	p.row("speed", "%stokens/s with 1B parameters", &speeds)
	p.row("largest", "%sparameters for %g tokens/s: %s, limited by %s", &sizes, g.WantedSpeed, humanize.Bytes(uint64(g.LargestBytes)), g.LimitedBy)
}

func (f *Fit) describe(p *page, budget int64) {
	p.section("Model " + f.Name)
	p.row("parameters", "%s, of which %s are trained", count(f.Parameters), count(f.TrainedParameters))
	needs := size(f.WorkerBytes)
	switch {
	case f.Quantized:
		needs += fmt.Sprintf(" (and maps %s of frozen weights, rounded to 8 bits)", size(f.MappedBytes))
	case f.MappedBytes > 0:
		needs += fmt.Sprintf(" (and maps %s of frozen weights)", size(f.MappedBytes))
	}
	switch {
	case budget == 0:
		p.row("fits", "unknown: at batch %d a worker takes %s", f.BatchSize, needs)
	case f.Fits:
		p.row("fits", "yes: at batch %d a worker takes %s of its %s", f.BatchSize, needs, size(budget))
	default:
		p.row("fits", "no: even at batch 1 a worker takes %s, and its budget is %s", needs, size(budget))
	}
	switch {
	case f.FitsWithLoRA:
		p.row("", "fine-tuning it with --lora-rank %d would fit", fineTuneRank)
	case f.Fits && f.SamplesPerSecond > 0:
		p.row("training", "about %s samples/s; swarm profile measures it", status.Figure(f.SamplesPerSecond))
	case f.Fits:
		p.row("training", "speed unknown; run swarm profile on that machine")
	}
	switch g := f.GPU; {
	case g == nil:
	case !g.Fits:
		p.row("on the GPU", "does not fit: it takes roughly %s at batch 1", size(g.MemoryBytes))
	case g.SamplesPerSecond > 0:
		p.row("on the GPU", "fits, in roughly %s at batch 1; up to about %s samples/s", size(g.MemoryBytes), status.Figure(g.SamplesPerSecond))
	default:
		p.row("on the GPU", "fits, in roughly %s at batch 1", size(g.MemoryBytes))
	}
	label := "generation"
	for _, s := range f.Generation {
		speed := fmt.Sprintf("about %s tokens/s", status.Figure(s.TokensPerSecond))
		if !s.Fits {
			speed = "more than is free"
		}
		p.row(label, "%2d-bit: %s, %s", s.Bits, humanize.Bytes(uint64(s.Bytes)), speed)
		label = ""
	}
}

func (l *Link) describe(p *page) {
	p.section("Coordinator " + l.Address)
	switch {
	case !l.OK:
		p.row("link", "failed: %s", l.Problem)
		return
	case l.Secure:
		p.row("link", "reached, and the token is right")
	default:
		p.row("link", "reached, with no token and no encryption")
	}
	p.row("round trip", "%s", duration(l.RoundTripSeconds))
	p.row("bandwidth", "%s Mbit/s up, %s down", status.Figure(l.UpBytesPerSecond*8/1e6), status.Figure(l.DownBytesPerSecond*8/1e6))
	if l.ExactSeconds > 0 {
		p.row("each round", "%s on the link uncompressed, %s with lowbit", duration(l.ExactSeconds), duration(l.LowBitSeconds))
	}
}

// count writes a number of parameters as people say it: 135M, 1.24B.
func count(n int64) string {
	value, prefix := humanize.ComputeSI(float64(n))
	return status.Figure(value) + strings.Replace(prefix, "G", "B", 1)
}

func duration(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	if d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond).String()
	}
	return d.Round(time.Millisecond).String()
}
