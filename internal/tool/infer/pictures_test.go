package infer

import (
	"fmt"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/job"
)

// writeStripes saves a red picture with stripes across it or down it, an eighth of its side wide.
func writeStripes(path string, side int, across bool, level byte) string {
	m := image.NewRGBA(image.Rect(0, 0, side, side))
	for i := range side * side {
		place := i % side
		if across {
			place = i / side
		}
		m.Pix[4*i], m.Pix[4*i+3] = level*byte(8*place/side%2), 255
	}
	must(0, os.MkdirAll(filepath.Dir(path), 0o755))
	f := must(os.Create(path))
	defer f.Close()
	must(0, png.Encode(f, m))
	return path
}

func TestAConvnetsFolderIsAllItNeeds(t *testing.T) {
	data := t.TempDir()
	for i := range 20 {
		writeStripes(filepath.Join(data, []string{"=across", "down"}[i%2], fmt.Sprint(i, ".png")), 8, i%2 == 0, byte(150+5*i))
	}
	model := train(t, job.Options{Data: data, Width: 16}, 30, 0.01)
	got := must(Eval(t.Context(), EvalOptions{Model: model, Data: data, ByClass: true}))
	if fmt.Sprint(*got.Accuracy, *got.BaselineAccuracy, got.Confusion) != "1 0.5 [[10 0] [0 10]]" || !strings.Contains(got.String(), "PICTURES") {
		t.Errorf("got %v", got)
	}

	t.Chdir(t.TempDir())
	writeStripes("new/a,b.png", 40, false, 200)
	must(0, os.WriteFile("new/damaged.png", []byte("\x89PNG"), 0o644))
	lines := predict(t, PredictOptions{Model: model, Data: "new", More: []string{writeStripes("=1+1.png", 24, true, 200)}, Probabilities: true})
	for _, line := range lines[1:] {
		line[2], line[4], line[5] = "", "", ""
	}
	if want := "[[row prediction probability file p('=across) p(down)] [1 down  " + filepath.Join("new", "a,b.png") + "  ] [2 '=across  '=1+1.png  ]]"; fmt.Sprint(lines) != want {
		t.Errorf("got %v, want %s", lines, want)
	}

	again := train(t, job.Options{Model: model, Data: data}, 0, 0)
	if same := must(Eval(t.Context(), EvalOptions{Model: again, Data: data})); same.Loss != got.Loss {
		t.Errorf("after no further steps the loss is %v, not %v", same.Loss, got.Loss)
	}
}

// The sample's answers must never change.
func TestAStoredConvnet(t *testing.T) {
	path := writeStripes(filepath.Join(t.TempDir(), "a.png"), 20, true, 60)
	got := predict(t, PredictOptions{Model: filepath.Join("testdata", "convnet-v1"), Data: path})[1]
	if p := must(strconv.ParseFloat(got[2], 64)); got[1] != "across" || math.Abs(p-0.711437) > 1e-4 {
		t.Errorf("got %v", got)
	}
}
