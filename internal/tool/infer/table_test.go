package infer

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/job"
)

func TestARegressionPredictsInTheLabelsUnit(t *testing.T) {
	table := "id,height,glaze,price\n"
	for i := range 300 {
		height, glaze := fmt.Sprint(i*7%40), []string{"ash", "salt"}[i%3%2]
		if i%60 == 59 {
			height = "NA"
		}
		table += fmt.Sprintf("%d,%s,%s,%d\n", i, height, glaze, 1000+40*(i*7%40)+500*(i%3%2))
	}
	data := write(t, "prices.csv", table)
	model := train(t, job.Options{Data: data, Label: "price", Width: 32}, 200, 0.01)

	got := must(Eval(t.Context(), EvalOptions{Model: model, Data: data}))
	if got.Accuracy != nil || *got.RMSE > 100 || math.Abs(*got.BaselineRMSE-519) > 5 {
		t.Errorf("evaluation: %v", got)
	}
	rows := predict(t, PredictOptions{Model: model, Data: write(t, "new.csv", "glaze,height\nash,10\nSalt,30\n")})
	for i, want := range []float64{1400, 2700} {
		if estimate := must(strconv.ParseFloat(rows[i+1][1], 64)); math.Abs(estimate-want) > 0.05*want || !slices.Equal(rows[0], []string{"row", "prediction"}) {
			t.Errorf("got %q, want %v", rows, want)
		}
	}

	// Trained further on a few rows, it reads them as it read its first.
	again := train(t, job.Options{Model: model, Data: write(t, "more.csv", "price,height,glaze\n9,1,tin\n8,2,ash\n7,,ash\n")}, 0, 0)
	if same := must(Eval(t.Context(), EvalOptions{Model: again, Data: data})); *same.RMSE != *got.RMSE {
		t.Errorf("after no steps the error is %v, not %v", *same.RMSE, *got.RMSE)
	}
}

// The sample has a column of each kind. Its estimates must never change.
func TestAStoredRegression(t *testing.T) {
	rows := "id,mass,dried,glaze,fired\n1,3 kg,yes,ash,1/2/2024 13:00\n2,,no,tin,\n"
	got := predict(t, PredictOptions{Model: filepath.Join("testdata", "regression-v1"), Data: write(t, "new.csv", rows)})
	for i, want := range []float64{126.27239, 127.36171} {
		if estimate := must(strconv.ParseFloat(got[i+1][1], 64)); math.Abs(estimate-want) > 1e-3 {
			t.Errorf("row %d gets %v, want %v", i+1, estimate, want)
		}
	}
}

func TestEvalSetsAClassifierBesideItsBaseline(t *testing.T) {
	table := "glaze,dried,label\n"
	for i := range 120 {
		table += fmt.Sprintf("%s,%t,%s\n", []string{"ash", "salt"}[i%2], i%4 < 2, []string{"cracked", "sound", "sound", "sound"}[i%4])
	}
	data := write(t, "pots.csv", table)
	got := must(Eval(t.Context(), EvalOptions{Model: train(t, job.Options{Data: data, Width: 16}, 60, 0.02), Data: data, ByClass: true}))
	if fmt.Sprint(*got.Accuracy, *got.BaselineAccuracy, got.Confusion, got.Recall) != "1 0.75 [[30 0] [0 90]] map[cracked:1 sound:1]" || !strings.Contains(got.String(), "RECALL") {
		t.Errorf("got %v", got)
	}
}
