// Package status is what a run tells the outside about itself. The coordinator
// publishes values of these types and never changes one afterwards; the
// terminal, the dashboard and the metrics only read them.
//
// Every number is finite. Strings that came from workers have been through
// [Printable], but are not escaped for any markup.
package status

import "time"

// State is what a run is doing.
type State string

// The states of a run. The last three are final.
const (
	Waiting    State = "waiting"
	Training   State = "training"
	Evaluating State = "evaluating"
	Paused     State = "paused"
	Saving     State = "saving"    // Training is over, and the model is not yet on disk.
	Following  State = "following" // Another coordinator trains, and this one keeps a copy.
	Finished   State = "finished"
	Stopped    State = "stopped"
	Failed     State = "failed"
)

// Run is the state of a run at one moment.
type Run struct {
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"` // what it waits for, or why it failed

	// Warnings are reasons to doubt the model, which whoever uses it should know.
	Warnings []string `json:"warnings,omitempty"`

	Model       string `json:"model"`
	Data        string `json:"data"`
	Out         string `json:"out"`
	Parameters  int64  `json:"parameters"` // trained ones
	Schedule    string `json:"schedule"`
	Compress    string `json:"compress"` // as asked for, so perhaps "auto"
	Downlink    string `json:"downlink"` // the codec in use
	GlobalBatch int    `json:"global_batch"`
	Optimizer   string `json:"optimizer"`
	LocalSteps  int    `json:"local_steps"` // in the latest round; 1 if it was synchronous

	Step             int64   `json:"step"`  // steps done
	Steps            int64   `json:"steps"` // 0 until a duration is turned into steps
	Samples          int64   `json:"samples"`
	Loss             float64 `json:"loss"` // of the last step
	LearningRate     float64 `json:"learning_rate"`
	SamplesPerSecond float64 `json:"samples_per_second"` // over recent rounds
	TrainSeconds     float64 `json:"train_seconds"`
	SecondsLeft      float64 `json:"seconds_left"` // 0 when unknown
	CheckpointStep   int64   `json:"checkpoint_step"`
	ModelStep        int64   `json:"model_step"` // of the model in the run's folder; 0 if it has none

	Traffic Traffic          `json:"traffic"`
	Counts  map[string]int64 `json:"counts"` // refusals and repairs by name: "resync", "stale_gradient", ...

	// First is the evaluation before training, and Best the lowest since. Each is nil until there is one.
	First *Evaluation `json:"first_evaluation,omitempty"`
	Best  *Evaluation `json:"best_evaluation,omitempty"`

	// Speedup is nil unless several workers are at work.
	Speedup *Speedup `json:"speedup,omitempty"`

	// Writings are what a language model wrote at its first evaluation and its last few.
	Writings []Writing `json:"writings,omitempty"`

	// Confusion is nil unless a classifier of a few classes has been evaluated.
	Confusion *Confusion `json:"confusion,omitempty"`

	// Result is nil until the run has ended with a model.
	Result *Result `json:"result,omitempty"`

	Asking   []Request `json:"asking,omitempty"` // oldest first
	Follower *Follower `json:"follower,omitempty"`

	Workers     []Worker     `json:"workers"`     // in the order they first joined
	Curve       []Point      `json:"curve"`       // the whole run, thinned to at most 1,024 points
	Evaluations []Evaluation `json:"evaluations"` // likewise
	Rounds      []Round      `json:"rounds"`      // the last few, oldest first
	Events      []Event      `json:"events"`      // the last few, oldest first
	Heat        Heat         `json:"heat"`
}

// A Speedup is how many times as soon the fleet should reach a loss as its fastest worker alone.
// It is an estimate, from the recent rounds.
type Speedup struct {
	Times float64 `json:"times"`
	Than  string  `json:"than"` // that worker
}

// A Writing is what a language model wrote at a step. It is also a line of samples.jsonl. Its
// texts may hold any characters.
type Writing struct {
	Step   int64  `json:"step"`
	Prompt string `json:"prompt"`
	Text   string `json:"text"`
}

// A Confusion counts a classifier's answers on held-out samples, with a row for each right class
// and a column for each answer. The names may hold any characters.
type Confusion struct {
	Step    int64     `json:"step"`
	Classes []string  `json:"classes"`
	Counts  [][]int64 `json:"counts"`
}

// Result is what a run has left for its owner.
type Result struct {
	Model  string   `json:"model"`          // the last model's folder
	Best   string   `json:"best,omitempty"` // the best model's, if it was written
	Use    string   `json:"use"`            // the one of the two to use
	Report string   `json:"report"`
	Next   []string `json:"next,omitempty"` // commands that use it
}

// Traffic counts bytes on workers' links over the whole run.
type Traffic struct {
	Up   int64 `json:"bytes_up"` // everything, TLS included
	Down int64 `json:"bytes_down"`

	// Coded is the gradients and deltas as sent, and Plain the same as float32.
	Coded int64 `json:"coded_bytes"`
	Plain int64 `json:"plain_bytes"`
}

// WorkerState is what a worker is doing.
type WorkerState string

// The states of a worker.
const (
	Joining  WorkerState = "joining" // building its engine, or fetching weights
	Working  WorkerState = "working"
	Idle     WorkerState = "idle"      // ready, while the run has no work for anyone
	Done     WorkerState = "done"      // sent home at the run's end
	Standby  WorkerState = "standby"   // too slow to help, for now
	Silent   WorkerState = "silent"    // connected, but nothing arrives
	SetAside WorkerState = "set aside" // its results were refused too often
	Gone     WorkerState = "gone"
)

// WorkerStates lists them all.
var WorkerStates = []WorkerState{Working, Idle, Done, Joining, Standby, Silent, SetAside, Gone}

// Worker is one member of the fleet, live or gone.
type Worker struct {
	Name     string      `json:"name"` // unique within a Run
	Address  string      `json:"address"`
	Gossip   string      `json:"gossip,omitempty"` // an address for swarm members --join
	Protocol int         `json:"protocol"`
	Approved bool        `json:"approved,omitempty"` // It has joined by approval, and so can be removed.
	State    WorkerState `json:"state"`
	Reason   string      `json:"reason,omitempty"`

	Hardware Hardware `json:"hardware"`
	Profile  string   `json:"profile"`
	Playing  bool     `json:"playing,omitempty"` // the profile was chosen by flag, not detected
	Device   string   `json:"device"`
	Tiers    Tiers    `json:"tiers"`

	BatchSize         int     `json:"batch_size"`   // the most in one forward pass
	BatchInUse        int     `json:"batch_in_use"` // in its last lease, or 0
	AccumulationSteps int     `json:"accumulation_steps"`
	Codec             string  `json:"codec"`
	Samples           int64   `json:"samples"`            // committed over the whole run
	Share             float64 `json:"share"`              // of the last round's samples, 0 to 1
	SamplesPerSecond  float64 `json:"samples_per_second"` // while computing

	// Measured link speed; 0 when unknown.
	UpBytesPerSecond   float64 `json:"up_bytes_per_second"`
	DownBytesPerSecond float64 `json:"down_bytes_per_second"`

	// From the last heartbeat; 0 when unknown.
	MemoryUsedBytes int64   `json:"memory_used_bytes"` // by the worker's process
	Celsius         float64 `json:"celsius"`
	Throttled       bool    `json:"throttled"`
	GPULoad         float64 `json:"gpu_load"` // 0 to 1
}

// Hardware is what a worker reported of its machine.
type Hardware struct {
	ID             string `json:"id"`
	Name           string `json:"name"` // board or chip
	Arch           string `json:"arch"`
	Cores          int    `json:"cores"`
	MemoryBytes    int64  `json:"memory_bytes"`
	FreeBytes      int64  `json:"free_bytes"`
	GPUs           int    `json:"gpus"`
	GPUName        string `json:"gpu_name,omitempty"`
	GPUMemoryBytes int64  `json:"gpu_memory_bytes,omitempty"`
}

// Tiers says where a worker keeps the model's tensors.
type Tiers struct {
	GPUTensors  int   `json:"gpu_tensors"`
	RAMTensors  int   `json:"ram_tensors"`
	DiskTensors int   `json:"disk_tensors"`
	GPUBytes    int64 `json:"gpu_bytes"`
	RAMBytes    int64 `json:"ram_bytes"`
}

// Point is the mean of the steps since the point before it.
type Point struct {
	Step             int64   `json:"step"`
	Loss             float64 `json:"loss"`
	SamplesPerSecond float64 `json:"samples_per_second"`
	Elapsed
}

// Elapsed is the training that lies behind a step.
type Elapsed struct {
	Seconds float64 `json:"seconds"`
	Samples int64   `json:"samples"`
}

// Evaluation is one measurement on the held-out set.
type Evaluation struct {
	Step     int64    `json:"step"`
	Loss     float64  `json:"loss"`
	Accuracy *float64 `json:"accuracy,omitempty"` // classifiers only
	RMSE     *float64 `json:"rmse,omitempty"`     // regressions only, in the label's unit
	Elapsed

	Noise float64 `json:"noise,omitempty"` // see [Noise]; 0 if it is not known

	Metrics map[string]float64 `json:"metrics,omitempty"` // a script's own, each a mean over the samples
}

// Round is where one step's time went. It runs from its first lease to the
// next round's.
type Round struct {
	Step             int64   `json:"step"`
	Seconds          float64 `json:"seconds"`
	OptimizerSeconds float64 `json:"optimizer_seconds"` // the coordinator's own part, at the end
	Lanes            []Lane  `json:"lanes"`
}

// Lane is one lease's way through a round, in seconds. The phases follow each
// other from Start; the rest of the round is waiting.
type Lane struct {
	Worker   string  `json:"worker"`
	Samples  int     `json:"samples"`
	Start    float64 `json:"start"`
	Download float64 `json:"download"`
	Compute  float64 `json:"compute"`
	Upload   float64 `json:"upload"`
}

// Event is something that a person watching would want to know.
type Event struct {
	Time    time.Time `json:"time,omitzero"`
	Seconds float64   `json:"seconds"` // since its coordinator started
	Step    int64     `json:"step"`
	Warning bool      `json:"warning,omitempty"`
	Text    string    `json:"text"`
}

// Heat says where the model is changing. It has a row per tensor and a column
// per equal slice of it; the cells are in row-major order.
type Heat struct {
	Tensors []string `json:"tensors"`
	Columns int      `json:"columns"`
	Tiers   []int    `json:"tiers"` // per row, on most workers: 0 mapped from disk, 1 RAM, 2 GPU

	Updates []int64   `json:"updates"` // non-zero updates so far
	Change  []float32 `json:"change"`  // root mean square of recent updates
}

// Command is an order to a running coordinator.
type Command string

// The commands.
const (
	Pause      Command = "pause"
	Resume     Command = "resume"
	Checkpoint Command = "checkpoint"
	Stop       Command = "stop"
)
