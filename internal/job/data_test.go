package job

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
	"github.com/swarm/swarm/internal/store/rundir"
)

func numberedRows(t *testing.T, format string) string {
	var rows strings.Builder
	for i := range 30 {
		fmt.Fprintf(&rows, format+"\n", i)
	}
	return write(t, "rows.jsonl", rows.String())
}

// folderOfRun returns a folder whose job.json has j's spec.
func folderOfRun(t *testing.T, j *Job) string {
	plan, err := json.Marshal(map[string]any{"spec": j.Spec})
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Dir(write(t, rundir.Job, string(plan)))
}

func wantCopy(t *testing.T, j *Job, o Options, tokenizer string) {
	t.Helper()
	data, err := OpenCopy(t.Context(), j.Spec, o.Data, "", tokenizer)
	if err != nil {
		t.Fatalf("a worker cannot use its own copy: %v", err)
	}
	data.Close()
}

func TestARunKeepsItsPacking(t *testing.T) {
	o := tiny
	o.Data, o.Pack = numberedRows(t, `{"text": "row %d"}`), "off"
	first := open(t, o)
	wantCopy(t, first, o, "")
	o.Resumes = folderOfRun(t, first)
	for pack, same := range map[string]bool{"": true, "off": true, "on": false} {
		o.Pack = pack
		if difference := first.Spec.Diff(open(t, o).Spec); (difference == "") != same {
			t.Errorf("with --pack %q, the difference is %q", pack, difference)
		}
	}
}

func TestAdaptersAndAnUntrainedEndOfTurn(t *testing.T) {
	const template = "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
	for _, c := range []struct {
		template  string
		untrained bool
		want      string
	}{
		{template, false, "[[ok<|im_end|>]]"},
		{template, true, "was never trained on it"},
		{"", false, "[[ok<|im_end|>]]"},
		{"", true, "[[ok</s>]]"},
	} {
		o, base := tiny, t.TempDir()
		o.Tokenizer = t.TempDir()
		if err := tokenizertest.New(t).WithChatTemplate(c.template).Save(o.Tokenizer); err != nil {
			t.Fatal(err)
		}
		j := open(t, o)
		layout, weights := j.Spec.Layout(), initial(t, j, 1)
		if c.untrained {
			embedding := weights[layout.Spans()[slices.IndexFunc(layout, func(t engine.Tensor) bool { return strings.Contains(t.Name, "embed") })].Start:]
			copy(embedding[tokenizertest.IMEnd*o.Width:][:o.Width], embedding[tokenizertest.IMStart*o.Width:])
		}
		if err := j.Export(rundir.Model, base, layout, engine.State{Weights: weights}); err != nil {
			t.Fatal(err)
		}

		var log strings.Builder
		o = Options{Model: base, LoRARank: 2, Context: 64, Log: zerolog.New(&log)}
		o.Data = numberedRows(t, `{"messages": [{"role": "user", "content": "%d"}, {"role": "assistant", "content": "ok"}]}`)
		wantCopy(t, open(t, o), o, base)
		if got := log.String(); !strings.Contains(got, c.want) || strings.Contains(got, "never trained") != strings.Contains(c.want, "never trained") {
			t.Errorf("%+v: the log is %s", c, got)
		}
	}
}
