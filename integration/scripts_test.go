package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/testing/testenv"
	"github.com/swarm/swarm/internal/watch/status"
)

// signScript learns the sign of a number.
const signScript = `import torch

def build_model():
    return torch.nn.Linear(4, 2)

def build_dataset(split):
    x = torch.randn(320, 4, generator=torch.Generator().manual_seed(1))
    x = x[:256] if split == "train" else x[256:]
    return torch.utils.data.TensorDataset(x, (x[:, 0] > 0).long())

def loss(model, batch):
    x, y = batch
    value = torch.nn.functional.cross_entropy(model(x), y)
    return value
`

// changedSignScript writes signScript with one text replaced.
func changedSignScript(tb testing.TB, old, new string) string {
	if !strings.Contains(signScript, old) {
		tb.Fatalf("the script has no %q", old)
	}
	return writeScript(tb, strings.Replace(signScript, old, new, 1))
}

func startScript(t *testing.T, script, out string, more ...string) *process {
	t.Helper()
	return start(t, slices.Concat([]string{"local", "--script", script, "--python", testenv.Python(t), "--out", out, "--lr", "0.1"}, more)...)
}

func TestResumingWithABrokenScriptChangesNothing(t *testing.T) {
	t.Parallel()
	out, good := t.TempDir(), writeScript(t, signScript)
	startScript(t, good, out, "--steps", "200", "--checkpoint-every", "60").succeeds()
	broken := changedSignScript(t, "return value", `return value * float("nan")`)
	leavesAsItWas(t, out, func() {
		for range 2 {
			startScript(t, broken, out, "--steps", "300").fails("not finite", "Nothing in "+out+" has changed")
		}
	})
	startScript(t, good, out, "--steps", "210").succeeds()
	if len(readMetrics(t, out)) != 210 {
		t.Error("the run did not go on once the script was mended")
	}
}

func TestNaNInAnEvaluationIsNotDivergence(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	script := changedSignScript(t, "    return torch.utils", "    if split != 'train':\n        x[7, 1] = float('nan')\n    return torch.utils")
	wantWords(t, startScript(t, script, out, "--steps", "30", "--eval-every", "10").succeeds(), "The model is in", "WARNING: its held-out loss is not finite")
	if s := readSummary(t, out); s.State != "finished" || s.ModelStep != 30 || s.EvalLoss != nil || s.Counts[status.CountNotEvaluated] != 4 || len(s.Counts) != 1 {
		t.Errorf("the summary is %+v", s)
	}
}

func TestLastGoodCheckpointIsNotADeadModel(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	// From about step 60 the loss is a guess's, and from about step 150 it is NaN.
	script := changedSignScript(t, "    return value", fmt.Sprintf(`    import os
    steps = len(open(%[1]q).readlines()) if os.path.exists(%[1]q) else 0
    return value if steps < 60 else value * 0 + (0.693 if steps < 150 else float("nan"))`, filepath.Join(out, rundir.Metrics)))
	p := startScript(t, script, out, "--steps", "1000", "--checkpoint-every", "10", "--eval-every", "1000")
	p.fails("diverged")

	step, _ := strconv.Atoi(p.output.await(t, `last good checkpoint, at step (\d+)`)[1])
	kept := checkpoints(t, out)
	if loss := readMetrics(t, out)[step].Loss; step < 40 || loss > 0.4 || !strings.Contains(kept[len(kept)-1], fmt.Sprintf("%010d", step)) {
		t.Errorf("the last good checkpoint is said to be step %d, whose loss is %v; the folder has %v", step, loss, kept)
	}
	if aside, _ := os.ReadDir(filepath.Join(out, rundir.Checkpoints)); len(aside) <= len(kept) {
		t.Error("the later checkpoints were deleted, and not set aside")
	}
}

func TestWorkersWithDifferentScriptsDoNotTrainTogether(t *testing.T) {
	t.Parallel()
	python := testenv.Python(t)
	r := startCoordinator(t, t.TempDir(), "--model", "torch", "--steps", "20", "--lr", "0.1", "--schedule", "even", "--min-workers", "2")
	join := func(name, script string) *process { return r.startWorker(name, "--script", script, "--python", python) }
	join("first", writeScript(t, signScript))
	r.output.await(t, "first supplied the model")
	join("data", changedSignScript(t, "> 0", "< 0")).fails("its script is not the run's")
	join("loss", changedSignScript(t, "model(x), y)", "model(x), y, label_smoothing=0.8)")).fails("its script is not the run's")
	join("copy", changedSignScript(t, "import torch", "# A copy.\r\nimport torch")).succeeds()

	output := r.succeeds()
	wantWords(t, output, "refused data: its script", "refused loss: its script")
	for _, w := range readSummary(t, r.out).Workers {
		if belongs := w.Name == "first" || w.Name == "copy"; belongs != (w.Samples > 0) || belongs && strings.Contains(output, w.Name+" may not") {
			t.Errorf("%s did %d samples, or was doubted", w.Name, w.Samples)
		}
	}
}
