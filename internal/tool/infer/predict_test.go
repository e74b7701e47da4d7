package infer

import (
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/job"
)

func predict(t *testing.T, o PredictOptions) [][]string {
	t.Helper()
	var out strings.Builder
	if err := Predict(t.Context(), &out, o); err != nil {
		t.Fatal(err)
	}
	return must(csv.NewReader(strings.NewReader(out.String())).ReadAll())
}

func TestAClassifiersFolderIsAllItNeeds(t *testing.T) {
	// The class follows the mass, which is only learnt if it is standardised.
	classes := []string{"small", `"big, bold"`, "=1+1"}
	table := "mass,noise,kind\n"
	for i := range 300 {
		table += fmt.Sprintf("%d,%d,%s\n", 50000+i%3*100+i%7, i%11, classes[i%3])
	}
	data := write(t, "parts.csv", table)
	model := train(t, job.Options{Data: data, Width: 16}, 60, 0.02)

	got := must(Eval(t.Context(), EvalOptions{Model: model, Data: data}))
	if *got.Accuracy != 1 || got.Samples != 300 {
		t.Errorf("evaluation: %v", got)
	}
	// predict's probabilities give eval's loss.
	var loss float64
	for _, row := range predict(t, PredictOptions{Model: model, Data: data})[1:] {
		loss -= math.Log(must(strconv.ParseFloat(row[2], 64))) / 300
	}
	if math.Abs(loss-got.Loss) > 1e-5 {
		t.Errorf("the predictions have loss %v, and eval finds %v", loss, got.Loss)
	}

	rows := predict(t, PredictOptions{Model: model, Data: write(t, "new.csv", "noise,mass\n3,50203\n4,50101\n5,50002\n"), Probabilities: true})
	for i, want := range [][]string{{"row", "prediction", "probability", "p('=1+1)", "p(big, bold)", "p(small)"}, {"1", "'=1+1"}, {"2", "big, bold"}, {"3", "small"}} {
		if !slices.Equal(rows[i][:len(want)], want) || i > 0 && rows[i][2] != rows[i][2+i] {
			t.Errorf("line %d is %q, want %q", i+1, rows[i], want)
		}
	}

	// Trained further on rows of two classes, it keeps all three and its standardisation.
	again := train(t, job.Options{Model: model, Data: write(t, "more.csv", "mass,noise,kind\n50001,1,small\n50202,2,=1+1\n50003,3,small\n")}, 0, 0)
	if same := must(Eval(t.Context(), EvalOptions{Model: again, Data: data})); same.Loss != got.Loss {
		t.Errorf("after no steps the loss is %v, not %v", same.Loss, got.Loss)
	}

	language := train(t, job.Options{Model: "llama-tiny", Context: 8, Data: write(t, "a.txt", table)}, 0, 0)
	shape := filepath.Dir(write(t, "config.json", `{"model_type": "llama", "num_hidden_layers": 1, "vocab_size": 256}`))
	for want, err := range map[string]error{
		"use 'swarm predict'":  Generate(t.Context(), io.Discard, GenerateOptions{Model: model, Tokens: 1}),
		"use 'swarm generate'": Predict(t.Context(), io.Discard, PredictOptions{Model: language, Data: data}),
		"no model.safetensors": Generate(t.Context(), io.Discard, GenerateOptions{Model: shape, Tokens: 1}),
		"--temperature is NaN": Generate(t.Context(), io.Discard, GenerateOptions{Model: language, Tokens: 1, Temperature: math.NaN()}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestClassNamesStayText(t *testing.T) {
	for name, want := range map[string]string{
		"cat": "cat", "-1": "-1", "+0.5": "+0.5", "T-shirt/top": "T-shirt/top", "<=50K": "<=50K",
		"=A1": "'=A1", "-1+1": "'-1+1", "+x": "'+x", "@SUM(1)": "'@SUM(1)", " =1": "' =1", "a;=1": "a;'=1",
	} {
		if got := asText([]string{name})[0]; got != want {
			t.Errorf("%q becomes %q, want %q", name, got, want)
		}
	}
}
