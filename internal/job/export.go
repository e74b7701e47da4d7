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
	"github.com/swarm/swarm/internal/store/rundir"
)

// CheckOut refuses a run's folder in which Export would replace the model that
// the job starts from.
func (j *Job) CheckOut(out string) error {
	if j.folder == nil {
		return nil
	}
	base, errBase := os.Stat(j.folder.Dir)
	for _, name := range []string{rundir.Model, rundir.Best} {
		result, errResult := os.Stat(filepath.Join(out, name))
		if errBase == nil && errResult == nil && os.SameFile(base, result) {
			return optionErrorf("a run in %s would overwrite --model %s; choose another --out", out, j.folder.Dir)
		}
	}
	return nil
}

// Folders names those that the job's result is written to, in order. An adapter is
// small and the merged model is not, so a full disk should keep the first.
func (j *Job) Folders() []string {
	if j.Spec.Llama != nil && j.Spec.Llama.LoRA != nil {
		return []string{rundir.Adapter, rundir.Model}
	}
	return []string{rundir.Model}
}

// ExportBytes returns about the size of all the job's Folders.
func (j *Job) ExportBytes(layout engine.Layout) (size int64) {
	for _, t := range layout {
		copies := 1
		if j.Spec.External() {
			copies += len(t.Ties)
		}
		size += int64(copies) * int64(t.Len()) * int64(max(t.DType.Size(), 4))
	}
	if j.tokenizer != nil {
		const perToken = 160 // bytes of the tokenizer's files, which errs high
		size += perToken * int64(j.tokenizer.VocabSize())
	}
	if j.pretrained() && j.Spec.Llama != nil {
		size += j.folder.Companions().Bytes
	}
	return size
}

// Export writes the folder of that name, which is one of Folders, into dir. It streams
// from state and from the base. Only a model that workers define needs layout, and more
// of state than Weights.
func (j *Job) Export(name, dir string, layout engine.Layout, state engine.State) error {
	switch want := j.Spec.Layout().Len(engine.Trained); {
	case j.Spec.External():
		return modeldir.WriteStateDict(dir, layout, state)
	case len(state.Weights) != want:
		return fmt.Errorf("the model has %d weights, not %d", want, len(state.Weights))
	case j.Spec.Convnet != nil:
		return modeldir.WriteConvnet(dir, *j.Spec.Convnet, j.data.Classes, state.Weights)
	case j.Spec.MLP != nil:
		return modeldir.WriteClassifier(dir, *j.Spec.MLP, j.table(), state.Weights)
	}

	m := modeldir.Language{Config: *j.Spec.Llama, Weights: state.Weights, From: j.folder}
	if name == rundir.Adapter {
		return m.WriteAdapter(dir)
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
	return modelspec.Table{Label: cmp.Or(j.data.Label, j.Spec.Table.Label), Columns: j.data.Columns, Classes: j.data.Classes, Schema: j.data.Schema}
}
