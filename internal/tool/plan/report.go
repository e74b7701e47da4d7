package plan

import (
	"fmt"
	"slices"
)

// A Report is the plan. Scripts rely on its JSON names.
type Report struct {
	Model             string `json:"model"`
	TrainedParameters int64  `json:"trained_parameters"`

	// Fits says that some worker has the memory, and that the coordinator is not known to
	// lack memory or disk. Forecast is nil if no worker has.
	Fits bool `json:"fits"`
	*Forecast

	Workers     []Worker    `json:"workers"`
	Coordinator Coordinator `json:"coordinator"`

	// These sentences say what the figures rest on.
	Measured []string `json:"measured"`
	Assumed  []string `json:"assumed"`
	LeftOut  []string `json:"left_out"`
}

// A Forecast is how the run would go.
type Forecast struct {
	Seconds      float64 `json:"seconds"`       // the next three together
	StartSeconds float64 `json:"start_seconds"` // until the first step
	TrainSeconds float64 `json:"train_seconds"` // as --duration and summary.json count them
	EvalSeconds  float64 `json:"eval_seconds"`

	Steps       int64   `json:"steps"`
	Samples     int64   `json:"samples"`
	Rounds      int64   `json:"rounds"`
	Evaluations int64   `json:"evaluations"`
	Epochs      float64 `json:"epochs,omitempty"` // 0 if the data's size is unknown
	EndsBy      Ending  `json:"ends_by"`

	Recipe Recipe `json:"recipe"`
	Limit  Limit  `json:"limit"`

	Alone    *Alone    `json:"alone,omitempty"` // nil for a fleet of one
	Upgrades []Upgrade `json:"upgrades"`
}

// An Ending is what ends a run.
type Ending string

// The endings.
const (
	BySteps    Ending = "steps"
	ByEpochs   Ending = "epochs"
	ByDuration Ending = "duration"
	ByEpochCap Ending = "epoch_cap" // More passes over the data would only memorise it.
)

// A Recipe is how most of the samples would be trained on.
type Recipe struct {
	Optimizer   string  `json:"optimizer"`
	LR          float64 `json:"lr"`           // at its peak
	GlobalBatch int     `json:"global_batch"` // the mean samples in a step
	LocalSteps  int     `json:"local_steps"`  // the mean in a round; 1 is synchronous
	Compress    string  `json:"compress"`
	Downlink    string  `json:"downlink"`
}

// A Limit is what holds the run back. Its seconds add up to the training time.
type Limit struct {
	Kind LimitKind `json:"kind"`
	Text string    `json:"text"`

	SampleSeconds      float64 `json:"sample_seconds"` // computing samples
	StepSeconds        float64 `json:"step_seconds"`   // what a worker pays for each step, however small
	LinkSeconds        float64 `json:"link_seconds"`   // transfers and their codecs
	CoordinatorSeconds float64 `json:"coordinator_seconds"`
}

// LimitKind names a limit.
type LimitKind string

// The kinds of limit.
const (
	CoresLimit       LimitKind = "cores"
	LinkLimit        LimitKind = "link"
	CoordinatorLimit LimitKind = "coordinator"
	StepsLimit       LimitKind = "steps" // Steps follow each other, and more machines only make each larger.
)

// Alone compares the fleet with its best machine.
type Alone struct {
	Worker       string  `json:"worker"`
	TrainSeconds float64 `json:"train_seconds"` // that it would need for the fleet's held-out loss
	TimesSooner  float64 `json:"times_sooner"`  // the fleet, than it
}

// An Upgrade is one change to the fleet. It has a Worker or a LinkFactor.
type Upgrade struct {
	Worker       string  `json:"worker,omitempty"`      // There is one more like it.
	LinkFactor   float64 `json:"link_factor,omitempty"` // Every link is that many times as fast.
	TrainSeconds float64 `json:"train_seconds"`         // to the same held-out loss
	TimesSooner  float64 `json:"times_sooner"`
}

// A Source says where a figure comes from.
type Source string

// The sources.
const (
	Measured Source = "measured"
	Scaled   Source = "scaled"  // from a measurement of another model, or of whole cores
	WarmUp   Source = "warm-up" // A live worker has been timed on a few samples only.
	Given    Source = "given"
	Guessed  Source = "guessed"
)

// A Worker is one or more equal workers. Its figures are for each, unless they say otherwise.
type Worker struct {
	Name             string  `json:"name"`
	Count            int     `json:"count"`
	SamplesPerSecond float64 `json:"samples_per_second"` // of the forward and backward pass
	SpeedSource      Source  `json:"speed_source"`

	Memory *Memory `json:"memory,omitempty"` // nil where PyTorch decides it

	Working int     `json:"working"`          // how many have a part in the mean round
	Share   float64 `json:"share"`            // of the run's samples, for all of them together
	Reason  string  `json:"reason,omitempty"` // why any of them have no part
}

// Memory is what a worker's process takes, at the largest batch up to its profile's that
// fits, or else at batch 1.
type Memory struct {
	Fits      bool  `json:"fits"`
	Bytes     int64 `json:"bytes"`
	BatchSize int   `json:"batch_size"`

	// LocalStepsNeedBytes is 0 unless the job may take local steps, and they do not fit.
	LocalStepsNeedBytes int64 `json:"local_steps_need_bytes,omitempty"`

	MappedBytes int64 `json:"mapped_bytes"`        // frozen weights, besides
	Quantized   bool  `json:"quantized,omitempty"` // They fit only in 8 bits.
	BudgetBytes int64 `json:"budget_bytes"`        // 0 is unknown, which a worker takes as no cap
}

// Coordinator is what the coordinator takes, beside its data.
type Coordinator struct {
	MemoryBytes int64 `json:"memory_bytes"`
	DiskBytes   int64 `json:"disk_bytes"` // at most

	// These are 0 unless the coordinator is taken to be this machine.
	FreeMemoryBytes int64 `json:"free_memory_bytes,omitempty"`
	FreeDiskBytes   int64 `json:"free_disk_bytes,omitempty"`
}

func (c Coordinator) lacksMemory() bool {
	return c.FreeMemoryBytes > 0 && c.MemoryBytes > c.FreeMemoryBytes
}

func (c Coordinator) lacksDisk() bool { return c.FreeDiskBytes > 0 && c.DiskBytes > c.FreeDiskBytes }

func (r *Report) measured(format string, args ...any) { note(&r.Measured, format, args) }
func (r *Report) assumed(format string, args ...any)  { note(&r.Assumed, format, args) }
func (r *Report) leftOut(format string, args ...any)  { note(&r.LeftOut, format, args) }

// note adds a sentence to a list that lacks it.
func note(list *[]string, format string, args []any) {
	if sentence := fmt.Sprintf(format, args...); !slices.Contains(*list, sentence) {
		*list = append(*list, sentence)
	}
}
