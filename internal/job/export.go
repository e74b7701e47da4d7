package job

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/store/modeldir"
)

// Folders of a run.
const (
	modelFolder   = "model"
	adapterFolder = "adapter"
)

// CheckOut refuses a run's folder in which Export would replace the model that
// the job starts from.
func (j *Job) CheckOut(out string) error {
	if j.folder == nil {
		return nil
	}
	base, errBase := os.Stat(j.folder.Dir)
	result, errResult := os.Stat(filepath.Join(out, modelFolder))
	if errBase == nil && errResult == nil && os.SameFile(base, result) {
		return optionErrorf("a run in %s would overwrite --model %s; choose another --out", out, j.folder.Dir)
	}
	return nil
}

// Export writes out/model and, for LoRA, out/adapter. It streams from state and
// from the base, and an earlier export stays whole until this one replaces it.
// Only a model that workers define needs layout, and more of state than Weights.
func (j *Job) Export(out string, layout engine.Layout, state engine.State) error {
	if err := j.CheckOut(out); err != nil {
		return err
	}
	dir := filepath.Join(out, modelFolder)
	switch want := j.Spec.Layout().Len(engine.Trained); {
	case j.Spec.External():
		return modeldir.WriteStateDict(dir, layout, state)
	case len(state.Weights) != want:
		return fmt.Errorf("the model has %d weights, not %d", want, len(state.Weights))
	case j.Spec.MLP != nil:
		return modeldir.WriteClassifier(dir, *j.Spec.MLP, j.table(), state.Weights)
	}

	m := modeldir.Language{Config: *j.Spec.Llama, Weights: state.Weights, From: j.folder}
	// The adapter is small and the merged model is not, so a full disk keeps the first.
	if m.Config.LoRA != nil {
		if err := m.WriteAdapter(filepath.Join(out, adapterFolder)); err != nil {
			return err
		}
	}
	if j.tokenizer != nil {
		if err := j.tokenizer.Save(dir); err != nil {
			return err
		}
		m.BOS, m.EOS = ifSet(j.tokenizer.BOS()), slices.Compact(append(ifSet(j.tokenizer.EOS()), j.endOfTurn...))
	}
	return m.Write(dir)
}

// keepTemplate sees that a model which learns from chats is saved with their
// template, and stops writing at the end of its turn.
func (j *Job) keepTemplate() error {
	template, err := chat.New(j.tokenizer)
	if err != nil {
		return err
	}
	defer template.Close()
	j.tokenizer, j.endOfTurn = j.tokenizer.WithChatTemplate(chat.Source(j.tokenizer)), ifSet(template.EndOfTurn().ID)
	return nil
}

func ifSet(id int32) []int32 {
	if id < 0 {
		return nil
	}
	return []int32{id}
}

// table names the classifier's inputs and classes.
func (j *Job) table() modelspec.Table {
	return modelspec.Table{Label: cmp.Or(j.data.Label, j.Spec.Table.Label), Columns: j.data.Columns, Classes: j.data.Classes}
}
