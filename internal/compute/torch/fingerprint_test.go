package torch

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/fingerprint"
)

// classifier is the script that the cases change. AUGMENT makes its samples one by one.
const classifier = `import random, time, torch
from torch import nn
from torch.nn import functional as F

PATH = "/data/one"
AUGMENT = None

class Augmented:
    def __init__(self, x, y): self.x, self.y = x, y
    def __len__(self): return len(self.x)
    def __getitem__(self, i): return {"file": __file__, "x": AUGMENT(self.x[i]), "y": self.y[i]}

def build_model():
    model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 3))
    model[0].bias.requires_grad = False
    model.register_buffer("shift", torch.randn(4))
    return model

def build_dataset(split):
    x = torch.randn(300, 4, generator=torch.Generator().manual_seed(len(split)))
    y = (x[:, 0] > 0).long()
    # EDIT
    return Augmented(x, y) if AUGMENT else torch.utils.data.TensorDataset(x, y)

def loss(model, batch):
    x, y = (batch["x"], batch["y"]) if AUGMENT else batch
    return F.cross_entropy(model(x + model.shift), y)
`

// One child measures all the scripts, since each start takes seconds.
func TestFingerprint(t *testing.T) {
	t.Parallel()
	e := start(t, Options{Script: "testdata/unruly.py"})
	var seed uint64
	measured := map[string]*fingerprint.Script{}
	measure := func(t *testing.T, name string, edits ...string) *fingerprint.Script {
		source := strings.NewReplacer(edits...).Replace(classifier)
		if measured[source] != nil {
			return measured[source]
		}
		seed++ // so no two models have the same first weights
		open := openRequest{Device: "cpu", Script: writeFile(t, name, source), Seed: seed, AlwaysAutocast: seed%2 == 0}
		if err := e.child.call("open", open, nil, new(engine.Description)); err != nil {
			t.Fatal(err)
		}
		script, err := Fingerprint(t.Context(), e)
		if err != nil {
			t.Fatal(err)
		}
		measured[source] = script
		return script
	}
	plain := measure(t, "a.py")
	if text, _ := json.Marshal(plain); plain.Classes != 3 || len(text) > 8<<10 {
		t.Errorf("got %d classes in %d bytes, want 3 in a few thousand", plain.Classes, len(text))
	}

	var (
		seeded   = []string{"AUGMENT = None", "AUGMENT = lambda x: x + torch.randn(4)"}
		unseeded = []string{"AUGMENT = None", "AUGMENT = lambda x: x * random.SystemRandom().choice([1, -1])"}
		inLoss   = []string{"x + model.shift", "x * random.choice([1, -1]) + torch.randn_like(x)"}
		oneByOne = []string{"AUGMENT = None", "AUGMENT = lambda x: x"}

		comment      = []string{"# EDIT", "# a comment"}
		flipLabels   = []string{"# EDIT", "y = 1 - y"}
		smoothLabels = []string{"F.cross_entropy(", "nn.CrossEntropyLoss(label_smoothing=0.1)("}
		otherTorch   = []string{"PATH =", "torch.__version__ = '2.1.0'; torch.randn = lambda *s, r=torch.randn, **k: r(*s, **k) * (1 if k else -1)\nPATH ="}
	)
	const trainDiffers, lossDiffers, codeDiffers = "training samples differ", "loss function or forward pass", "code differs"
	for _, c := range []struct {
		name          string
		both, changed []string
		want          string // a difference, or else a doubt
	}{
		{"a copy", nil, []string{"\n", "\r\n", "import random,", "'''Mine.'''\nimport random,", "/data/one", `D:/two`, "# EDIT", "# other words"}, ""},
		{"rounding", nil, []string{"# EDIT", "x = x * (1 + 3e-7 * torch.randn(300, 4))"}, codeDiffers},
		{"its own autocast", nil, []string{"def loss", "@torch.autocast('cpu', torch.bfloat16)\ndef loss"}, codeDiffers},
		{"a loss that is not finite", nil, []string{"return F.", "return torch.nan * F."}, codeDiffers},
		{"samples made one by one", nil, oneByOne, codeDiffers},
		{"other labels", nil, flipLabels, trainDiffers},
		{"one other label", nil, []string{"# EDIT", "y[277] = 2"}, trainDiffers},
		{"one other value", nil, []string{"# EDIT", "x[131, 2] += 0.1"}, trainDiffers},
		{"two rows swapped", nil, []string{"# EDIT", "x[[5, 6]] = x[[6, 5]]"}, trainDiffers},
		{"other held-out samples", nil, []string{"# EDIT", "x[7] *= 1 + (split == 'eval')"}, "held-out samples differ"},
		{"another loss", nil, smoothLabels, lossDiffers},
		{"another loss in training only", nil, []string{"return F.", "return (1 + model.training) * F."}, lossDiffers},
		{"another activation", nil, []string{"ReLU", "GELU"}, lossDiffers},
		{"augmented", seeded, comment, ""},
		{"augmented, with other inputs", seeded, []string{"# EDIT", "x = x * 2"}, trainDiffers},
		{"augmented, with another loss", seeded, smoothLabels, lossDiffers},
		{"augmented with no seed", unseeded, comment, ""},
		{"augmented with no seed, with other labels", unseeded, flipLabels, trainDiffers},
		{"augmented in the loss", inLoss, comment, ""},
		{"augmented in another loss", inLoss, smoothLabels, lossDiffers},
		{"one by one, with one other label", oneByOne, []string{"# EDIT", "y[0] = 2"}, trainDiffers},
		{"augmented by another PyTorch", seeded, otherTorch, codeDiffers}, // last, since it changes the child
	} {
		t.Run(c.name, func(t *testing.T) {
			difference, doubt := measure(t, "a.py", c.both...).Compare(measure(t, "b.py", slices.Concat(c.both, c.changed)...))
			if got := difference + doubt; !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("got difference %q and doubt %q, want %q", difference, doubt, c.want)
			}
		})
	}
}

// The script is the same, and what it finds on each machine is not.
func TestFingerprintOfAnEndlessSetReadFromAFile(t *testing.T) {
	t.Parallel()
	const source = `import pathlib, time, torch
pause, factor = map(float, pathlib.Path(%q).read_text().split())
class Endless:
    def __len__(self): return 10**15
    def __getitem__(self, i):
        time.sleep(pause)
        return torch.tensor([i %% 7 * factor])
def build_model(): return torch.nn.Linear(1, 1)
def build_dataset(split): return Endless() if split == "train" else None
def loss(model, batch): return model(batch).square().mean()
`
	e := start(t, Options{Script: "testdata/unruly.py"})
	measure := func(file string) *fingerprint.Script {
		open := openRequest{Device: "cpu", Script: writeFile(t, "script.py", fmt.Sprintf(source, writeFile(t, "data", file)))}
		if err := e.child.call("open", open, nil, new(engine.Description)); err != nil {
			t.Fatal(err)
		}
		script, err := Fingerprint(t.Context(), e)
		if err != nil {
			t.Fatal(err)
		}
		return script
	}
	slow := measure("0.03 1")
	if difference, doubt := slow.Compare(measure("0 1")); difference+doubt != "" || slow.Classes != 0 {
		t.Errorf("a faster machine gives difference %q and doubt %q; there are %d classes", difference, doubt, slow.Classes)
	}
	if difference, _ := slow.Compare(measure("0 2")); !strings.Contains(difference, "training samples") {
		t.Errorf("another file gives difference %q", difference)
	}
}

func TestFingerprintLeavesNoTrace(t *testing.T) {
	t.Parallel()
	const counting = `import torch
def build_model():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.Dropout())
    model.register_buffer("private", torch.zeros(()), persistent=False)
    model[0].bias.requires_grad, model.calls, model.seen = False, 0, []
    return model
def build_dataset(split): return torch.randn(40, 2)
def loss(model, batch):
    model.calls += 1
    model.private += 1
    model.seen.append(batch)
    model[0].weight.data *= 0.5
    return model(batch).exp().mean() * (model.calls + model.private + len(model.seen))
`
	script := writeFile(t, "counting.py", counting)
	plain, measured := start(t, Options{Script: script}), start(t, Options{Script: script})
	if got, err := Fingerprint(t.Context(), measured); err != nil || !slices.ContainsFunc(got.Probes, func(p fingerprint.Probe) bool { return p.Subject == fingerprint.Loss }) {
		t.Fatalf("got %+v and %v, want a probe of the loss", got, err)
	}
	lease := task(engine.Train, []int64{1, 2, 3, 4})
	got, want := run(t, measured, lease), run(t, plain, lease)
	if a, b := measured.State(), plain.State(); got.Loss != want.Loss || fmt.Sprint(a) != fmt.Sprint(b) {
		t.Errorf("after a fingerprint the loss is %v and the state %v; without one, %v and %v", got.Loss, a, want.Loss, b)
	}
}
