package torch

import (
	"encoding/json"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
)

// The child is sent bootstrap.py and then a line of JSON that holds the rest of
// its source, and answers with the greeting. From there on each request is a
// line of JSON and a payload, and is answered by one line of JSON:
//
//	op           body            reply
//	probe        none            installation
//	try          a device        none
//	open         openRequest     engine.Description
//	attach       memoryPlan      attachReply
//	fingerprint  none            fingerprint.Script   for a script
//	run          runRequest      runReply             any number of times
//
// Both ends come from one binary, so there is no version.
const greeting = "swarm child ready"

// maxReply is far above the longest reply: a layout of 65,536 tensors.
const maxReply = 64 << 20

type request struct {
	Op      string `json:"op"`
	Body    any    `json:"body"`
	Payload int    `json:"payload,omitempty"` // bytes after this line
}

type reply struct {
	Body    json.RawMessage `json:"body"`
	Failure *failure        `json:"failure"`
}

// A failure is an exception that ended a request.
type failure struct {
	Text        string `json:"text"`
	Summary     string `json:"summary"` // the exception without its traceback
	Refusal     bool   `json:"refusal"` // no fault of the script's
	OutOfMemory bool   `json:"out_of_memory"`
	Fatal       bool   `json:"fatal"` // the device is of no more use
}

func (f *failure) Error() string { return f.Text }

type openRequest struct {
	Script string        `json:"script,omitempty"`
	Llama  *llama.Config `json:"llama,omitempty"`
	MLP    *mlp.Config   `json:"mlp,omitempty"`
	Layout engine.Layout `json:"layout,omitempty"` // of a built-in model

	Device  string `json:"device"`
	Budget  int64  `json:"budget"`
	Threads int    `json:"threads"`
	Seed    uint64 `json:"seed"`

	AlwaysCopy     bool `json:"always_copy"`
	AlwaysAutocast bool `json:"always_autocast"`
	AlwaysPad      bool `json:"always_pad"`
}

type attachReply struct {
	CopiesFrozen bool `json:"copies_frozen"` // so it must be told when they change
}

type runRequest struct {
	Train   bool           `json:"train"`
	Seed    uint64         `json:"seed"`
	Changed []engine.Role  `json:"changed,omitempty"` // parameters written since the last task
	Batches []batchRequest `json:"batches"`
}

type batchRequest struct {
	Samples int     `json:"samples"`
	Numbers []int64 `json:"numbers,omitempty"` // in a script's data set
	Bytes   int     `json:"bytes,omitempty"`   // its share of the payload, for a built-in model
}

type runReply struct {
	Cancelled  bool   `json:"cancelled"`
	Samples    int    `json:"samples"`
	Terms      int64  `json:"terms"`
	Loss       string `json:"loss"` // may be "nan" or "inf"
	Classified int64  `json:"classified"`
	Correct    int64  `json:"correct"`
	Untouched  []int  `json:"untouched"`

	Metrics map[string]engine.Metric `json:"metrics"`
}
