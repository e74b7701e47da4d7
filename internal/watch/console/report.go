package console

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/watch/status"
)

// Report says what a run that has ended reached, who did the work, and what
// compression saved.
func Report(w io.Writer, run *status.Run) {
	if run.Step == 0 {
		fmt.Fprintln(w, "\nStopped before the first step.")
		return
	}
	verb := "Finished"
	if run.State != status.Finished {
		verb = "Stopped after"
	}
	took := time.Duration(run.TrainSeconds * float64(time.Second)).Round(100 * time.Millisecond)
	fmt.Fprintf(w, "\n%s %d steps of %s (%s parameters): %s samples in %v, training loss %.4f",
		verb, run.Step, run.Model, humanize.Comma(run.Parameters), humanize.Comma(run.Samples), took, run.Loss)
	if e, ok := run.LastEvaluation(); ok {
		if fmt.Fprintf(w, ", %s", evaluation(e)); e.Step != run.Step {
			fmt.Fprintf(w, " at step %d", e.Step)
		}
	}
	fmt.Fprint(w, ".\n\n")

	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "  WORKER\tPROFILE\tBATCH x ACCUMULATION\tSAMPLES\tSHARE")
	workers := run.Workers
	if len(workers) > maxRows {
		workers = slices.SortedStableFunc(slices.Values(workers), func(a, b status.Worker) int { return cmp.Compare(b.Samples, a.Samples) })[:maxRows]
	}
	for _, worker := range workers {
		profile := worker.Profile
		if worker.Playing {
			profile += " (played)"
		}
		fmt.Fprintf(table, "  %s\t%s\t%d x %d\t%s\t%.1f%%\n", worker.Name, profile, worker.Batch(), worker.AccumulationSteps,
			humanize.Comma(worker.Samples), 100*float64(worker.Samples)/float64(run.Samples))
	}
	_ = table.Flush()
	if more := len(run.Workers) - maxRows; more > 0 {
		fmt.Fprintf(w, "  and %d more, in summary.json\n", more)
	}

	t := run.Traffic
	if saved := t.Plain - t.Coded; saved > 0 {
		fmt.Fprintf(w, "\nCompression saved %s: gradients and deltas took %s in place of %s, %.1f times fewer.\n",
			humanize.Bytes(uint64(saved)), humanize.Bytes(uint64(t.Coded)), humanize.Bytes(uint64(t.Plain)), float64(t.Plain)/float64(max(t.Coded, 1)))
	} else {
		fmt.Fprintf(w, "\nCompression saved nothing: gradients and deltas went exact, in %s.\n", humanize.Bytes(uint64(t.Coded)))
	}
}

// Closing follows Report. It gives the reasons to doubt the model, where that is, and what to do next.
func Closing(w io.Writer, run *status.Run) {
	if run.Step == 0 {
		return
	}
	for _, warning := range run.Warnings {
		fmt.Fprintf(w, "WARNING: %s.\n", warning)
	}
	if run.ModelStep == run.Step && run.Result != nil {
		reportResult(w, run)
	} else {
		fmt.Fprintln(w, "No model was written, since the loss had just blown up.")
	}
	if run.State != status.Finished {
		fmt.Fprintf(w, "To resume, run the same command with --out %s\n", run.Out)
	}
}

func reportResult(w io.Writer, run *status.Run) {
	fmt.Fprintf(w, "The model is in %s.\n", run.Result.Model)
	if run.Result.Best != "" {
		before := ""
		if run.First != nil {
			before = fmt.Sprintf("; before training it was %.4f", run.First.Loss)
		}
		fmt.Fprintf(w, "The best model is in %s. It is that of step %d, with a held-out loss of %.4f%s.\n", run.Result.Best, run.Best.Step, run.Best.Loss, before)
	}
	if run.Result.Best != "" && run.Result.Use != run.Result.Best && run.Best.Step != run.Step {
		fmt.Fprintln(w, "That lead may be luck on this held-out data, so use the last model.")
	}
	if len(run.Result.Next) > 0 {
		fmt.Fprintf(w, "To use it:\n\n  %s\n\n", strings.Join(run.Result.Next, "\n  "))
	}
}
