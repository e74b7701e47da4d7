package plan

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/watch/status"
)

// A page is text in sections, whose rows line up. Whatever goes in a cell stays printable.
type page struct{ *tabwriter.Writer }

func (p page) section(title string) { fmt.Fprintf(p, "\n%s\n", title) }

func (p page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = status.Printable(cell)
	}
	fmt.Fprintf(p, "  %s\n", strings.Join(cells, "\t"))
}

// WriteText writes the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	p := page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	fmt.Fprintln(p, status.Printable(r.headline()))
	r.describeMemory(p)
	if f := r.Forecast; f != nil {
		f.describeTime(p)
		f.describeRecipe(p)
		f.describeLimit(p)
		r.describeWorkers(p)
		f.describeGains(p)
	}
	for _, list := range []struct {
		title     string
		sentences []string
	}{{"Measured", r.Measured}, {"Assumed", r.Assumed}, {"Left out", r.LeftOut}} {
		if len(list.sentences) > 0 {
			p.section(list.title)
		}
		for _, sentence := range list.sentences {
			p.row(sentence)
		}
	}
	return p.Flush()
}

func (r *Report) headline() string {
	workers, fitting, working, caveat := 0, 0, 0, ""
	for _, w := range r.Workers {
		workers += w.Count
		working += w.Working
		if w.Memory == nil || w.Memory.Fits {
			fitting += w.Count
		}
		if w.Share > 0 && (w.SpeedSource == Guessed || w.SpeedSource == WarmUp) {
			caveat = " That rests on a rough guess at speeds."
		}
	}
	switch {
	case fitting == 0:
		return r.Model + " does not fit the memory of any worker. Choose a smaller model or --context; to fine-tune, --lora-rank needs far less."
	case r.Coordinator.lacksMemory():
		return r.Model + " needs more memory for its coordinator than this machine has free."
	case r.Coordinator.lacksDisk():
		return r.Model + " may need more disk for its coordinator than this machine has free."
	case workers == 1:
		return fmt.Sprintf("%s would take about %s on one worker.%s", r.Model, span(r.Seconds), caveat)
	}
	return fmt.Sprintf("%s would take about %s, with %d of %d workers at work.%s", r.Model, span(r.Seconds), working, workers, caveat)
}

func (w Worker) label() string {
	if w.Count > 1 {
		return fmt.Sprintf("%d x %s", w.Count, w.Name)
	}
	return w.Name
}

func (r *Report) describeMemory(p page) {
	p.section("Memory")
	for _, w := range r.Workers {
		p.row(w.label(), w.Memory.describe())
	}
	c := r.Coordinator
	of := func(free int64) string {
		if free == 0 {
			return ""
		}
		return fmt.Sprintf(" (%s is free here)", size(free))
	}
	p.row("coordinator", fmt.Sprintf("%s of memory beside its data%s, and up to %s of disk%s", size(c.MemoryBytes), of(c.FreeMemoryBytes), size(c.DiskBytes), of(c.FreeDiskBytes)))
}

func (m *Memory) describe() string {
	if m == nil {
		return "unknown"
	}
	takes := size(m.Bytes)
	if m.MappedBytes > 0 {
		takes += fmt.Sprintf(" and %s mapped from disk", size(m.MappedBytes))
	}
	if m.Quantized {
		takes += " in 8 bits"
	}
	switch {
	case m.BudgetBytes == 0:
		return fmt.Sprintf("takes %s; its budget is unknown", takes)
	case !m.Fits:
		return fmt.Sprintf("does not fit: it takes at least %s, and may use %s", takes, size(m.BudgetBytes))
	case m.LocalStepsNeedBytes > 0:
		return fmt.Sprintf("fits: it takes %s, and may use %s; local steps would need %s", takes, size(m.BudgetBytes), size(m.LocalStepsNeedBytes))
	}
	return fmt.Sprintf("fits: it takes %s, and may use %s", takes, size(m.BudgetBytes))
}

func (f *Forecast) describeTime(p page) {
	p.section("Time")
	p.row("start", span(f.StartSeconds)+", for workers to warm up and fetch the weights")
	training := fmt.Sprintf("%s, for %s and %s", span(f.TrainSeconds), plural(f.Steps, "step"), plural(f.Samples, "sample"))
	if f.Epochs > 0 {
		training += fmt.Sprintf(", or %s times the data", times(f.Epochs))
	}
	p.row("training", training)
	if f.EndsBy == ByEpochCap {
		p.row("", "it ends there, short of its goal, since more passes would only memorise the data; --epochs sets another number")
	}
	if f.Evaluations > 0 {
		p.row("evaluating", fmt.Sprintf("%s, for %s", span(f.EvalSeconds), plural(f.Evaluations, "evaluation")))
	}
}

func (f *Forecast) describeRecipe(p page) {
	r, rounds := f.Recipe, "synchronous rounds"
	if r.LocalSteps > 1 {
		rounds = fmt.Sprintf("about %d local steps a round", r.LocalSteps)
	}
	p.section("Recipe")
	p.row(fmt.Sprintf("%s at a peak rate of %.2g, steps of about %s, %s, and mostly codec %s up and %s down",
		r.Optimizer, r.LR, plural(int64(r.GlobalBatch), "sample"), rounds, r.Compress, r.Downlink))
}

func (f *Forecast) describeLimit(p page) {
	l := f.Limit
	share := func(seconds float64) string { return percent(seconds / f.TrainSeconds) }
	p.section("Limit")
	p.row(l.Text)
	p.row(fmt.Sprintf("The busiest worker spends %s on samples and %s on its steps' fixed cost, and waits %s for the link and %s for the coordinator.",
		share(l.SampleSeconds), share(l.StepSeconds), share(l.LinkSeconds), share(l.CoordinatorSeconds)))
}

func (r *Report) describeWorkers(p page) {
	p.section("Workers")
	for _, w := range r.Workers {
		var role string
		switch idle := w.Count - w.Working; {
		case w.Memory != nil && !w.Memory.Fits:
			role = "cannot join: " + w.Reason
		case idle == 0:
			role = "at work"
		case w.Working == 0:
			role = "mostly standing by: " + w.Reason
		default:
			role = fmt.Sprintf("%d at work, and %d standing by: %s", w.Working, idle, w.Reason)
		}
		p.row(w.label(), fmt.Sprintf("%s samples/s (%s)", status.Figure(w.SamplesPerSecond), w.SpeedSource), percent(w.Share)+" of the samples", role)
	}
}

func (f *Forecast) describeGains(p page) {
	if f.Alone == nil && len(f.Upgrades) == 0 {
		return
	}
	p.section("Training time to the same loss, estimated")
	p.row("as planned", span(f.TrainSeconds))
	if a := f.Alone; a != nil {
		p.row(a.Worker+" alone", span(a.TrainSeconds), "the fleet is "+gain(a.TimesSooner))
	}
	for _, u := range f.Upgrades {
		change := "one more like " + u.Worker
		if u.LinkFactor > 0 {
			change = fmt.Sprintf("links %g times as fast", u.LinkFactor)
		}
		p.row(change, span(u.TrainSeconds), gain(u.TimesSooner))
	}
}

func gain(timesSooner float64) string {
	const noise = 0.04 // The simulated scheduler's own experiments can gain or lose this much.
	switch {
	case math.Abs(timesSooner-1) < noise:
		return "about the same"
	case timesSooner < 1:
		return times(1/timesSooner) + " times later"
	}
	return times(timesSooner) + " times sooner"
}

// span writes a time as roughly as it is known.
func span(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case seconds < 1:
		return times(1e3*seconds) + " ms"
	case seconds < 5*minute:
		return times(seconds) + " s"
	case seconds < 3*hour:
		return times(seconds/minute) + " min"
	case seconds < 3*day:
		return times(seconds/hour) + " h"
	}
	return times(seconds/day) + " days"
}

// times writes a ratio with two digits, or three near 1, or all of a larger whole number.
func times(x float64) string {
	switch {
	case x >= 9.95:
		return humanize.Commaf(math.Round(x))
	case x >= 1 && x < 2:
		return fmt.Sprintf("%.3g", x)
	}
	return fmt.Sprintf("%.2g", x)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
func size(bytes int64) string      { return humanize.IBytes(uint64(bytes)) }

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
