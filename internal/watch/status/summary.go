package status

// Unfinished is the state in the summary of a run that has trained on since it last
// ended. The run is either still going, or was killed.
const Unfinished State = "unfinished"

// A Summary is how a run ended, and what it left on disk. It is also summary.json.
// Its steps, samples, time, evaluation and workers are those of the model in the
// run's folder or, if there is none, of the newest checkpoint.
type Summary struct {
	State        string   `json:"state"`              // finished, stopped, failed or unfinished
	Error        string   `json:"error,omitempty"`    // why it failed
	Warnings     []string `json:"warnings,omitempty"` // reasons to doubt the model
	Out          string   `json:"out"`
	Steps        int64    `json:"steps"`
	Samples      int64    `json:"samples"`
	Parameters   int64    `json:"parameters"` // trained ones
	TrainSeconds float64  `json:"train_seconds"`

	// These are settings that job.json lacks, since they may change when the run is resumed.
	Data     string `json:"data,omitempty"`
	Schedule string `json:"schedule,omitempty"`
	Compress string `json:"compress,omitempty"`

	// These are the steps of the model and of the newest checkpoint, or 0 for none.
	ModelStep      int64 `json:"model_step"`
	CheckpointStep int64 `json:"checkpoint_step"`

	// This is the last evaluation, if there was one, and its step.
	EvalLoss     *float64 `json:"eval_loss,omitempty"`
	EvalAccuracy *float64 `json:"eval_accuracy,omitempty"` // classifiers only
	EvalRMSE     *float64 `json:"eval_rmse,omitempty"`     // regressions only, in the label's unit
	EvalStep     int64    `json:"eval_step,omitempty"`

	EvalMetrics map[string]float64 `json:"eval_metrics,omitempty"` // a script's own

	// These are the held-out loss before training, and the loss and step of the model in best/.
	FirstEvalLoss *float64 `json:"first_eval_loss,omitempty"`
	BestEvalLoss  *float64 `json:"best_eval_loss,omitempty"`
	BestStep      int64    `json:"best_step,omitempty"`

	// These count all bytes on workers' links.
	BytesUp   int64 `json:"bytes_up"`
	BytesDown int64 `json:"bytes_down"`

	Resyncs int64            `json:"resyncs"` // replicas found to differ
	Counts  map[string]int64 `json:"counts"`  // refusals and repairs, by name
	Workers []WorkerSummary  `json:"workers"`
}

// A WorkerSummary is what one worker did. BatchSize is the most that it took in one forward
// pass, and its accumulation is that of its last lease.
type WorkerSummary struct {
	Name              string `json:"name"`
	Profile           string `json:"profile"`
	Samples           int64  `json:"samples"`
	BatchSize         int    `json:"batch_size"`
	AccumulationSteps int    `json:"accumulation_steps"`
}

// Summary describes the run as it is now, whatever is on disk.
func (r *Run) Summary() Summary {
	s := Summary{
		State: string(r.State), Warnings: r.Warnings, Out: r.Out, Steps: r.Step, Samples: r.Samples, Parameters: r.Parameters,
		Data: r.Data, Schedule: r.Schedule, Compress: r.Compress, TrainSeconds: r.TrainSeconds, BytesUp: r.Traffic.Up, BytesDown: r.Traffic.Down,
		Resyncs: r.Counts[CountResync], Counts: r.Counts, Workers: make([]WorkerSummary, len(r.Workers)),
	}
	if e, ok := r.LastEvaluation(); ok {
		s.EvalLoss, s.EvalAccuracy, s.EvalMetrics, s.EvalStep = &e.Loss, e.Accuracy, e.Metrics, e.Step
		s.EvalRMSE = e.RMSE
	}
	if r.First != nil {
		s.FirstEvalLoss = &r.First.Loss
	}
	for i, w := range r.Workers {
		s.Workers[i] = WorkerSummary{w.Name, w.Profile, w.Samples, w.BatchSize, w.AccumulationSteps}
	}
	return s
}
