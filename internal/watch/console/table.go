package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/watch/status"
)

const (
	barWidth    = 24
	tableEvents = 5

	maxInJoinOrder = 10 // workers; in a longer table, trouble comes first
	maxRows        = 50
)

// Table is the dashboard for a terminal. No string in run can move the cursor
// or start a line.
func Table(run *status.Run) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = status.Printable(cells[i])
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}

	job := run.Model
	if run.Data != "" {
		job += " on " + run.Data
	}
	row("Run", job+", "+withReason(string(run.State), run.Reason))
	row("Progress", progress(run))
	if run.Step > 0 {
		row("Loss", losses(run))
		row("Speed", fmt.Sprintf("%s samples/s, %d samples a step", rate(run.SamplesPerSecond), run.GlobalBatch))
		row("Traffic", traffic(run.Traffic))
	}
	if len(run.Workers) > maxInJoinOrder {
		row("Workers", census(run))
	}
	if run.Follower != nil {
		row("Follower", follower(*run.Follower))
	}
	if n := len(run.Asking); n > 0 {
		row("Asking", fmt.Sprintf("%d to join; swarm approve lists them", n))
	}
	limit := run.Limit()
	row()
	row(limit.Text)

	if len(run.Workers) > 0 {
		row()
		row("WORKER", "HARDWARE", "PROFILE", "BATCH", "SHARE", "SAMPLES/S", "LINK UP/DOWN", "TEMP", "STATE")
	}
	for _, k := range listed(run.Workers, limit.Worker) {
		row(k.Name, cmp.Or(k.Hardware.GPUName, k.Hardware.Name, "-"), k.Profile, fmt.Sprintf("%d x %d", k.BatchSize, k.AccumulationSteps),
			fmt.Sprintf("%.0f%%", 100*k.Share), rate(k.SamplesPerSecond), link(k), temperature(k), withReason(string(k.State), k.Reason))
	}
	if more := len(run.Workers) - maxRows; more > 0 {
		row(fmt.Sprintf("and %d more, in swarm status --json", more))
	}
	if len(run.Events) > 0 {
		row()
	}
	for _, e := range run.Events[max(0, len(run.Events)-tableEvents):] {
		row("step "+humanize.Comma(e.Step), e.Text)
	}
	w.Flush()
	return b.String()
}

func follower(f status.Follower) string {
	switch {
	case !f.Connected:
		return f.Address + ", not answering"
	case f.Step < 0:
		return f.Address + ", copying the run"
	}
	return fmt.Sprintf("%s, holds step %s", f.Address, humanize.Comma(f.Step))
}

// listed returns the workers that get a row. culprit names the one that limits the run.
func listed(workers []status.Worker, culprit string) []status.Worker {
	if len(workers) <= maxInJoinOrder {
		return workers
	}
	rank := func(w status.Worker) int {
		switch {
		case w.Name == culprit:
			return 0
		case w.State == status.Gone:
			return 3
		case w.Throttled || w.State == status.Silent || w.State == status.SetAside:
			return 1
		}
		return 2
	}
	workers = slices.SortedStableFunc(slices.Values(workers), func(a, b status.Worker) int { return rank(a) - rank(b) })
	return workers[:min(len(workers), maxRows)]
}

func census(run *status.Run) string {
	var counts []string
	for _, state := range status.WorkerStates {
		if n := run.Count(state); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return strings.Join(counts, ", ")
}

func withReason(state, reason string) string {
	if reason == "" || strings.HasPrefix(reason, state) { // as "waiting for workers" does
		return cmp.Or(reason, state)
	}
	return state + ": " + reason
}

func progress(run *status.Run) string {
	s := "step " + humanize.Comma(run.Step)
	if run.Steps > 0 {
		done := int(barWidth * min(max(float64(run.Step)/float64(run.Steps), 0), 1))
		s = fmt.Sprintf("[%s%s] %s of %s", strings.Repeat("#", done), strings.Repeat(".", barWidth-done), s, humanize.Comma(run.Steps))
	}
	if run.SecondsLeft > 0 && !run.State.Final() {
		s += fmt.Sprintf(", %v left", time.Duration(run.SecondsLeft+0.5)*time.Second)
	}
	return s
}

func losses(run *status.Run) string {
	s := fmt.Sprintf("%.4f", run.Loss)
	if e, ok := run.LastEvaluation(); ok {
		s += fmt.Sprintf(", held-out %.4f", e.Loss)
		if e.Accuracy != nil {
			s += fmt.Sprintf(" and accuracy %.1f%%", 100**e.Accuracy)
		}
		s += " at step " + humanize.Comma(e.Step)
	}
	return s
}

func traffic(t status.Traffic) string {
	s := fmt.Sprintf("%s up, %s down", humanize.Bytes(uint64(t.Up)), humanize.Bytes(uint64(t.Down)))
	if t.Coded > 0 && t.Plain > t.Coded {
		s += fmt.Sprintf(", %s saved (%.1fx)", humanize.Bytes(uint64(t.Plain-t.Coded)), float64(t.Plain)/float64(t.Coded))
	}
	return s
}

func link(w status.Worker) string {
	if w.UpBytesPerSecond == 0 && w.DownBytesPerSecond == 0 {
		return "-"
	}
	const megabit = 1e6 / 8
	return rate(w.UpBytesPerSecond/megabit) + "/" + rate(w.DownBytesPerSecond/megabit) + " Mbit/s"
}

func temperature(w status.Worker) string {
	s := "-"
	if w.Celsius != 0 {
		s = fmt.Sprintf("%.0f°C", w.Celsius)
	}
	if w.Throttled {
		s += " throttled"
	}
	return s
}

// rate writes a speed, where 0 means unknown.
func rate(x float64) string {
	if x == 0 {
		return "-"
	}
	return status.Figure(x)
}
