// Package modelspec describes a model and its samples, which is all that a worker
// needs to build it. It reads no flags and no files.
package modelspec

import (
	"errors"
	"fmt"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/convnet"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/schema"
)

const maxNameLength = 256

// A Spec is what a job trains, and on what. It goes to workers and into
// checkpoints, and so holds fingerprints where the options hold paths.
type Spec struct {
	Name string `json:"name"` // for people

	// At most one is set. With none, workers define the model and its data.
	Llama   *llama.Config   `json:"llama,omitempty"`
	MLP     *mlp.Config     `json:"mlp,omitempty"`
	Convnet *convnet.Config `json:"convnet,omitempty"`

	Format records.Format `json:"format,omitzero"`

	// Table is how a table is read: by --label, and by the columns and classes
	// of a classifier that is trained further.
	Table Table `json:"table,omitzero"`

	// Fingerprints.
	Data      string `json:"data,omitempty"`
	Tokenizer string `json:"tokenizer,omitempty"`
	Base      string `json:"base,omitempty"` // the weights that training starts from; "" if random
}

// A Table names a classifier's inputs and outputs. Label and Columns are empty if
// its data named no columns.
type Table struct {
	Label   string   `json:"label,omitempty"`       // the column of classes
	Columns []string `json:"columns,omitempty"`     // one for each input
	Classes []string `json:"class_names,omitempty"` // one for each output

	// Schema turns a table's columns into the inputs. Pictures, and the first release's models, have none.
	Schema schema.Schema `json:"schema,omitempty"`

	// These are --task and --columns, with which a new model's table is read.
	Task  string   `json:"task,omitempty"`
	Kinds []string `json:"kinds,omitempty"`
}

// External reports whether workers define the model.
func (s Spec) External() bool { return s.Llama == nil && !s.HasLabels() }

// HasLabels reports whether the model gives each sample a class or a quantity.
func (s Spec) HasLabels() bool { return s.MLP != nil || s.Convnet != nil }

// NeedsVariants reports whether a worker that knows only plain Llama would train another
// model than this one. It may not notice, since some variants have Llama's own tensors.
func (s Spec) NeedsVariants() bool { return s.Llama != nil && !s.Llama.TrainsAsLlama() }

// Validate checks a spec from a peer or a file. The other methods assume that it passes.
func (s Spec) Validate() error {
	if len(s.Name) > maxNameLength {
		return fmt.Errorf("the model's name has %d bytes; the limit is %d", len(s.Name), maxNameLength)
	}
	var err error
	fits := s.Format == records.Format{}
	switch {
	case s.Llama != nil && s.HasLabels() || s.MLP != nil && s.Convnet != nil:
		return errors.New("the job has two models")
	case s.Llama != nil && s.Llama.Inference:
		return errors.New("the job's model has nothing to train")
	case s.Llama != nil:
		err, fits = s.Llama.Validate(), s.Format.Vocab == s.Llama.Vocab && s.Format.Context == s.Llama.Context
	case s.Convnet != nil:
		err, fits = s.Convnet.Validate(), s.Format == records.Format{Inputs: s.Convnet.Inputs(), Classes: s.Convnet.Classes}
	case s.MLP != nil:
		err, fits = s.MLP.Validate(), s.Format.Inputs == s.MLP.Inputs && s.Format.Classes == s.MLP.Classes && s.Format.Regression == (s.MLP.Target != nil)
		if err == nil && s.Table.Schema != nil {
			err = s.Table.Schema.Validate(s.MLP.Inputs)
		}
	}
	switch {
	case err != nil:
		return err
	case !fits:
		return fmt.Errorf("the job's samples (%+v) do not fit its model", s.Format)
	}
	return s.Format.Validate()
}

// model is what the built-in models' configurations have in common.
type model interface {
	Layout() engine.Layout
	Init(weights []float32, seed uint64)
}

func (s Spec) model() model {
	switch {
	case s.Llama != nil:
		return s.Llama
	case s.Convnet != nil:
		return s.Convnet
	}
	return s.MLP
}

// Layout returns the model's tensors, or nil if workers define them.
func (s Spec) Layout() engine.Layout {
	if s.External() {
		return nil
	}
	return s.model().Layout()
}

// Init fills the trained tensors of a built-in model with fresh weights.
func (s Spec) Init(weights []float32, seed uint64) { s.model().Init(weights, seed) }
