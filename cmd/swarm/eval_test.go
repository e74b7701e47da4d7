package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/store/rundir"
)

// zeroModel saves a model whose weights are all zero, and returns it and its data.
func zeroModel(t *testing.T, o job.Options, name, content string) (model, data string) {
	t.Helper()
	model = t.TempDir()
	o.Data = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(o.Data, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	j, err := job.Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	defer j.Close()
	if err := j.Export(rundir.Model, filepath.Join(model, rundir.Model), nil, engine.State{Weights: make([]float32, j.Spec.Layout().Len(engine.Trained))}); err != nil {
		t.Fatal(err)
	}
	return model, o.Data
}

func TestCommandsThatUseAModel(t *testing.T) {
	swarm := func(args ...string) (status int, output string) {
		var out strings.Builder
		root := rootCommand()
		root.SetArgs(args)
		root.SetOut(&out)
		root.SetErr(&out)
		status = execute(t.Context(), root)
		return status, out.String()
	}
	language, text := zeroModel(t, job.Options{Model: "llama-tiny", Context: 4}, "a.txt", strings.Repeat("text ", 20))
	classifier, table := zeroModel(t, job.Options{}, "a.csv", "size,label\n"+strings.Repeat("1.5,nut\n2.5,bolt\n", 10))

	// Such a model finds every token, or class, equally likely.
	for _, c := range []struct {
		model, data string
		want        map[string]float64
	}{
		{language, text, map[string]float64{"eval_loss": math.Log(256), "tokens": 96, "context": 4}},
		{classifier, table, map[string]float64{"eval_loss": math.Log(2), "eval_accuracy": 0.5, "samples": 20}},
	} {
		var got map[string]float64
		_, output := swarm("eval", "--model", c.model, "--data", c.data, "--json")
		err := json.Unmarshal([]byte(output), &got)
		for key, want := range c.want {
			if err != nil || math.Abs(got[key]-want) > 1e-5 {
				t.Errorf("eval printed %s; want %s %v", output, key, want)
			}
		}
	}

	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"predict", "--model", classifier, "--data", table}, 0, "row,prediction,probability\n1,bolt,0.500000\n"},
		{[]string{"generate", "--model", language, "--prompt", "Hi", "--tokens", "2", "--top-p", "0"}, 0, "Hi\x00\x00\n"},
		{[]string{"eval", "--data", text}, exitUsage, "--model"},
		{[]string{"eval", "--model", language}, exitUsage, "--data"},
		{[]string{"eval", "--model", language, "--data", text, "--context", "-1"}, exitUsage, "--context is -1"},
		{[]string{"eval", "--model", language, "--data", text, "--context", "500"}, exitFailure, "too short"},
		{[]string{"eval", "--model", language, "--data", text + ".absent"}, exitFailure, "a.txt.absent"},
		{[]string{"eval", "--model", text + ".absent", "--data", text}, exitFailure, "no model folder"},
		{[]string{"generate", "--model", language, "--temperature", "-1"}, exitUsage, "--temperature is -1"},
		{[]string{"generate", "--model", language, "--top-p", "95"}, exitUsage, "--top-p is 95"},
		{[]string{"generate", "--model", language, "--tokens", "0"}, exitUsage, "--tokens is 0"},
		{[]string{"generate", "--model", language, "--system", "Be brief."}, exitUsage, "add --chat"},
		{[]string{"predict", "--model", classifier, "--data", table, "--threads", "-2"}, exitUsage, "--threads is -2"},
	} {
		if status, output := swarm(c.args...); status != c.status || !strings.Contains(output, c.want) {
			t.Errorf("%q: status %d, %q; want %d, %q", c.args, status, output, c.status, c.want)
		}
	}
}
