package stepprofile

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/watch/status"
)

// WriteText writes the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	line := func(format string, args ...any) {
		fmt.Fprintln(&b, status.Printable(fmt.Sprintf(format, args...)))
	}
	line("%s", r.title())
	line("%s parameters, %s engine, %s, threads: %d", humanize.Comma(r.Parameters), r.Engine, r.Device, r.Threads)
	line("%s", describePeaks(r.Peaks))
	if r.Peaks != r.CPUPeaks {
		line("CPU %s", describePeaks(r.CPUPeaks))
	}
	if len(r.Caches) > 0 {
		line("%s", describeCaches(r.Caches))
	}

	width := len("operation")
	for _, rows := range [][]Row{r.Operations, r.Layers} {
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(row.Name))
		}
	}
	table := func(heading string, rows ...Row) {
		line("")
		line("%-*s %9s %6s %9s %9s %7s %8s %7s  %-7s %s", width, heading, "ms", "share", "FLOPs", "bytes", "FLOP/B", "GFLOP/s", "GB/s", "bound", "efficiency")
		for _, row := range rows {
			line("%-*s %9.3f %5.1f%% %9s %9s %7.2f %8.1f %7.1f  %-7s %10s", width, row.Name, 1000*row.Seconds, 100*row.Share,
				si(row.FLOPs), si(row.Bytes), row.Intensity, row.GFLOPS, row.GBPS, row.Bound, row.efficiency())
		}
	}
	table("operation", r.Operations...)
	if len(r.Layers) > 1 {
		table("layer", r.Layers...)
	}
	table("category", append(slices.Clip(r.Categories), r.Total)...)

	line("")
	if r.Mode == generation {
		line("A prompt of %d tokens and an answer of %d take %.4g ms with %s weights (mean of %d).", r.PromptTokens, r.Tokens, 1000*r.StepSeconds, r.Weights, r.Repeats)
	} else {
		line("A step of %d samples, in batches of %d, takes %.1f ms with --compress %s (mean of %d).", r.GlobalBatch, r.BatchSize, 1000*r.StepSeconds, r.Codec, r.Repeats)
	}
	line("Speed: %s.", r.speed())
	if c := r.Comparison; c != nil {
		line("Grade: %s, at %.2f times the baseline's %s (%s).", c.Grade, c.Speedup, status.Figure(c.Speed), c.Source)
		if c.PrefillGrade != "" {
			line("Prefill grade: %s, at %.2f times the baseline's.", c.PrefillGrade, c.PrefillSpeedup)
		}
	}
	for _, note := range r.Notes {
		line("Note: %s.", note)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (r *Report) title() string {
	verb := "Training"
	if r.Mode == generation {
		verb = "Generating with"
	}
	if r.Machine == "" {
		return verb + " " + r.Model
	}
	return fmt.Sprintf("%s %s on %s", verb, r.Model, r.Machine)
}

func (r *Report) speed() string {
	switch {
	case r.Mode == generation:
		return fmt.Sprintf("prefill %s tokens/s, decode %s tokens/s", status.Figure(r.PrefillTokensPerSecond), status.Figure(r.DecodeTokensPerSecond))
	case r.TokensPerSecond > 0:
		return fmt.Sprintf("%s samples/s, %s tokens/s", status.Figure(r.SamplesPerSecond), status.Figure(r.TokensPerSecond))
	}
	return status.Figure(r.SamplesPerSecond) + " samples/s"
}

func describePeaks(p roofline.Peaks) string {
	return fmt.Sprintf("peaks (%s): %s GFLOP/s and %s GB/s, which meet at %.1f FLOPs a byte", p.Source, status.Figure(p.GFLOPS), status.Figure(p.GBPS), p.Ridge())
}

func describeCaches(caches roofline.Caches) string {
	var levels []string
	for _, c := range caches {
		levels = append(levels, fmt.Sprintf("%s at %s", status.Figure(c.GBPS), humanize.IBytes(uint64(c.Bytes))))
	}
	return "GB/s in cache, by a thread's data: " + strings.Join(levels, ", ")
}

func si(x float64) string {
	value, prefix := humanize.ComputeSI(x)
	return status.Figure(value) + prefix
}
