// Package console shows a run on a terminal: its progress, its status as a
// table, and how it ended.
package console

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/schollz/progressbar/v3"

	"github.com/swarm/swarm/internal/watch/status"
)

// Without a terminal, progress is a log line: often at first, and then a
// twentieth of the time so far apart, within these bounds.
const (
	minLineGap = 2 * time.Second
	maxLineGap = time.Minute
)

// Other work gets a bar, or its first line, once it has lasted this long.
const (
	barAfter    = time.Second
	taskLineGap = 15 * time.Second
)

// Progress draws a run's progress on a terminal, or logs it.
type Progress struct {
	terminal io.Writer // may be nil
	log      zerolog.Logger
	bar      *progressbar.ProgressBar

	began, logged time.Time
	step          int64 // last logged
}

// NewProgress returns a display on terminal, or if that is nil, on log.
func NewProgress(terminal io.Writer, log zerolog.Logger) *Progress {
	return &Progress{terminal: terminal, log: log, began: time.Now()}
}

func newBar(terminal io.Writer, total int64, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(more,
		progressbar.OptionSetWriter(terminal), progressbar.OptionSetWidth(16), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())...)
}

// Show takes the run's latest state.
func (p *Progress) Show(run *status.Run) {
	if run.Step == 0 || run.Steps == 0 || run.State != status.Training && run.State != status.Evaluating {
		return
	}
	left := (time.Duration(run.SecondsLeft) * time.Second).String()
	if p.terminal != nil {
		if p.bar == nil {
			p.bar = newBar(p.terminal, run.Steps+1)
		}
		p.bar.ChangeMax64(run.Steps + 1) // a full bar would stop drawing
		p.bar.Describe(fmt.Sprintf("%d/%d  loss %.3f  %.0f samples/s  %s left", run.Step, run.Steps, run.Loss, run.SamplesPerSecond, left))
		_ = p.bar.Set64(run.Step)
		return
	}
	gap := min(max(time.Since(p.began)/20, minLineGap), maxLineGap)
	if run.Step != p.step && time.Since(p.logged) >= gap {
		p.step, p.logged = run.Step, time.Now()
		p.log.Info().Msgf("step %d/%d: loss %.4f, %.1f samples/s, %s left", run.Step, run.Steps, run.Loss, run.SamplesPerSecond, left)
	}
}

// Evaluated logs a held-out measurement.
func (p *Progress) Evaluated(e status.Evaluation) {
	if e.Step == 0 {
		p.log.Info().Msgf("before training: %s", evaluation(e))
	} else {
		p.log.Info().Msgf("step %d: %s", e.Step, evaluation(e))
	}
}

func evaluation(e status.Evaluation) string {
	text := fmt.Sprintf("held-out loss %.4f", e.Loss)
	if e.Accuracy != nil {
		text += fmt.Sprintf(", accuracy %.4f", *e.Accuracy)
	}
	if e.RMSE != nil {
		text += fmt.Sprintf(", RMSE %.6g", *e.RMSE)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Metrics)) {
		text += fmt.Sprintf(", %s %.4g", status.Label(name), e.Metrics[name])
	}
	return text
}

// Close takes the bar off the terminal.
func (p *Progress) Close() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// Task returns a callback that shows the progress of some work, once that has
// lasted long enough to notice. The work may start again after done reaches total.
func Task(terminal io.Writer, log zerolog.Logger, what string) func(done, total int64) {
	var bar *progressbar.ProgressBar
	var shown time.Time
	return func(done, total int64) {
		switch {
		case bar != nil:
			_ = bar.Set64(done)
		case shown.IsZero():
			shown = time.Now()
		case done >= total:
		case terminal != nil && time.Since(shown) >= barAfter:
			bar = newBar(terminal, total, progressbar.OptionSetDescription(what), progressbar.OptionThrottle(barAfter/10))
		case time.Since(shown) >= taskLineGap:
			shown = time.Now()
			log.Info().Msgf("%s: %d%%", what, 100*done/total)
		}
		if done >= total {
			bar, shown = nil, time.Time{}
		}
	}
}
