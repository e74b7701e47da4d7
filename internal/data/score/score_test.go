package score

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
)

func TestClassifier(t *testing.T) {
	s := New([]string{"cup", "j\x1bug", "vase"})
	s.AddBatch(engine.Batch{{Label: 0}, {Label: 0}, {Label: 0}, {Label: 1}}, []float32{1, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0})
	want := `The accuracy is 75.0%; always answering "cup" gets 75.0%.

  CLASS     ROWS   RECALL   PREDICTED:   cup   j\x1bug   vase
  cup       3      66.7%                 2     0         1
  j\x1bug   1      100.0%                0     1         0
  vase      0      -                     0     0         0`
	if got := s.String(); got != want || len(s.Recall()) != 2 || !strings.Contains(s.Doubt(), "no better than guessing") {
		t.Errorf("got\n%s\nwith %v and %q", got, s.Recall(), s.Doubt())
	}
	if doubt := s.DoubtAccuracy(1); doubt != "" {
		t.Errorf("a perfect score is doubted: %s", doubt)
	}
}

func TestClassesThatBeginAlikeAreToldApart(t *testing.T) {
	s := New([]string{"Tomato leaf with early blight", "Tomato leaf with late blight", "Tomato leaf, healthy"})
	s.AddBatch(engine.Batch{{Label: 0}}, []float32{0, 1, 0})
	want := `
  CLASS                               ROWS   RECALL   PREDICTED:   (a)   (b)   (c)
  (a) Tomato leaf with early blight   1      0.0%                  0     1     0
  (b) Tomato leaf with late blight    0      -                     0     0     0
  (c) Tomato leaf, healthy            0      -                     0     0     0`
	if got := s.String(); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestManyClassesAreListed(t *testing.T) {
	var classes []string
	for i := range MaxMatrix + 1 {
		classes = append(classes, fmt.Sprint("c", i))
	}
	s, outputs := New(classes), make([]float32, len(classes))
	outputs[5] = 1
	s.AddBatch(engine.Batch{{Label: 2}}, outputs)
	if got := s.String(); s.Confusion() != nil || !strings.Contains(got, "c2      1      0.0%     c5 (1)") {
		t.Errorf("got\n%s", got)
	}
}

func TestRegression(t *testing.T) {
	s := New(nil)
	s.AddBatch(engine.Batch{{Target: 1e6 - 5}, {Target: 1e6 + 5}}, []float32{1e6 - 4, 1e6 - 2})
	if s.Mean() != 1e6 || s.RMSE() != 5 || math.Abs(s.ModelRMSE()-5) > 1e-9 || s.Doubt() == "" || s.DoubtRMSE(4) != "" {
		t.Errorf("got %v, and %q", s, s.Doubt())
	}
}
