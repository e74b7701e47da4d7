package job

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func randomTable(t *testing.T, name string, label func(x, y, noise float64) any) string {
	random, table := rand.New(rand.NewPCG(1, 2)), "x,y,z,label\n"
	for range 200 {
		x, y := random.NormFloat64(), random.NormFloat64()
		table += fmt.Sprintf("%.3f,%.3f,%.3f,%v\n", x, y, random.NormFloat64(), label(x, y, random.NormFloat64()))
	}
	return write(t, name, table)
}

func TestTrialsGiveNoisyTablesShorterRuns(t *testing.T) {
	o := Options{TryLengths: true, Width: 64}
	o.Data = randomTable(t, "noisy.csv", func(x, _, noise float64) any { return x + 2*noise })
	noisy := open(t, o)
	o.Data = randomTable(t, "exact.csv", func(x, y, _ float64) any { return x * y })
	if exact := open(t, o); exact.Defaults.Steps < 5*noisy.Defaults.Steps {
		t.Errorf("the noisy table gets %d steps, and the exact one %d", noisy.Defaults.Steps, exact.Defaults.Steps)
	}
	if rmse := noisy.RMSE(4); *rmse != 2*float64(noisy.Spec.MLP.Target.Std) || noisy.Doubt(nil, rmse) == "" || noisy.Doubt(nil, new(0.1)) != "" {
		t.Errorf("a loss of 4 is an error of %v, with the doubt %q", *rmse, noisy.Doubt(nil, rmse))
	}
}

func TestATableUnderAnotherName(t *testing.T) {
	o := Options{Data: randomTable(t, "pots.data", func(x, _, _ float64) any { return x > 0 })}
	if open(t, o).Spec.MLP == nil {
		t.Error("it is taken for text")
	}
	o.Context = 8
	text := open(t, o)
	o.Context, o.Resumes = 0, folderOfRun(t, text)
	if text.Spec.Llama == nil || open(t, o).Spec.Llama == nil {
		t.Error("a language model's flag, or its run, gets a table")
	}
}

func TestAWorkerReadsItsCopyWithTheJobsFlags(t *testing.T) {
	o := Options{Task: "regress", Columns: []string{"z=ignore"}, Data: randomTable(t, "a.csv", func(x, _, _ float64) any { return int(x) })}
	j := open(t, o)
	wantCopy(t, j, o, "")
	if s := j.Spec; s.MLP.Target == nil || s.MLP.Inputs != 2 {
		t.Errorf("got %+v", s.MLP)
	}
	_, err := Open(t.Context(), Options{Model: export(t, j, 1), Data: o.Data, Task: "classify"})
	if err == nil || !strings.Contains(err.Error(), "cannot change") {
		t.Errorf("got %v", err)
	}
}
