package store

import (
	"cmp"
	"os"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// runFiles are the files in the folder itself that tell of one run.
var runFiles = []string{rundir.Job, rundir.Metrics, rundir.Summary, rundir.Report, rundir.Usage, rundir.Samples}

// A record is what the store knows of the work that is on disk, from which it keeps
// summary.json true.
type record struct {
	run         string          // its id, once the folder is claimed
	summary     *status.Summary // as summary.json has it, or nil
	model       *status.Summary // of the model's step, or nil
	checkpoints map[int64]status.Summary

	foreignModel bool // The model's folder may hold another run's files.
	exported     bool // This process has written the model.
}

func (r *record) claim(c Claim) {
	r.run = c.Run
	r.checkpoints = map[int64]status.Summary{c.Resumed.Steps: c.Resumed}
	r.foreignModel = c.ForeignModel && r.model == nil
}

func (s *Store) readSummary() {
	var file struct {
		status.Summary
		ModelStep *int64 `json:"model_step"`
	}
	if s.ReadJSON(rundir.Summary, &file) != nil {
		return
	}
	s.record.summary = &file.Summary
	if weights, err := os.Stat(s.Path(rundir.Model, rundir.Weights)); err != nil || weights.Size() == 0 {
		return
	}
	// The first release gave no model_step. It wrote a model whenever it ended well.
	var step int64
	if file.ModelStep != nil {
		step = *file.ModelStep
	} else if file.State != string(status.Failed) && file.Counts[status.CountFailedSave] == 0 {
		step = file.Steps
	}
	if step > 0 {
		s.record.model = &file.Summary
		s.modelStep.Store(step)
	}
}

// LastEnding returns the state that summary.json gives, or "". Call it before the claim.
func (s *Store) LastEnding() status.State {
	return status.State(cmp.Or(s.record.summary, new(status.Summary)).State)
}

// describeDisk returns now, with the figures of what is on disk in place of its own.
func (s *Store) describeDisk(now status.Summary) status.Summary {
	model, checkpoint := s.Steps()
	now.ModelStep, now.CheckpointStep = model, checkpoint
	now.BestEvalLoss, now.BestStep = nil, 0
	if best := s.ExportedBest(); best != nil && (s.record.run == "" || best.Run == s.record.run) {
		now.BestEvalLoss, now.BestStep = &best.Loss, best.Step
	}
	saved, known := s.record.checkpoints[checkpoint]
	switch {
	case s.record.model != nil:
		saved = *s.record.model
	case !known:
		saved = status.Summary{Steps: checkpoint, Workers: []status.WorkerSummary{}}
	default: // An evaluation would speak of a model that is not there.
		saved.EvalLoss, saved.EvalAccuracy, saved.EvalMetrics, saved.EvalStep, saved.Warnings = nil, nil, nil, 0, nil
		saved.EvalRMSE = nil
	}
	if saved.Steps == 0 && now.Steps == 0 {
		return now
	}
	now.Steps, now.Samples, now.TrainSeconds, now.Workers = saved.Steps, saved.Samples, saved.TrainSeconds, saved.Workers
	now.EvalLoss, now.EvalAccuracy, now.EvalStep, now.Warnings = saved.EvalLoss, saved.EvalAccuracy, saved.EvalStep, saved.Warnings
	now.EvalRMSE, now.EvalMetrics = saved.EvalRMSE, saved.EvalMetrics
	return now
}

// markUnfinished keeps an earlier summary from passing for that of what is now on disk.
// A run that has never ended has no summary.
func (s *Store) markUnfinished() error {
	if s.record.summary == nil {
		return nil
	}
	summary := *s.record.summary
	summary.State, summary.Error = string(status.Unfinished), ""
	return s.writeSummary(s.describeDisk(summary))
}

func (s *Store) writeSummary(summary status.Summary) error {
	s.releaseRoom()
	defer s.reserveRoom()
	s.record.summary = &summary
	return s.write(rundir.Summary, rundir.JSON(summary))
}

// SaveSummary writes summary.json, in which the figures of now give way to those of
// what is on disk. It calls done with what it wrote.
func (s *Store) SaveSummary(now status.Summary, done func(status.Summary, error)) {
	s.queue.add(func() {
		summary := s.describeDisk(now)
		done(summary, s.writeSummary(summary))
	})
}
