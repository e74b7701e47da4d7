package integration

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/testing/testenv"
)

// barPictures writes n pictures of about that side, as PNG and JPEG. Each has a bar that lies or stands, of any colour and in any place.
func barPictures(tb testing.TB, n, side int) string {
	dir, rng := tb.TempDir(), rand.New(rand.NewPCG(1, 2))
	for i := range n {
		paint := func(least int) image.Image {
			return image.NewUniform(color.RGBA{byte(least + rng.IntN(100)), byte(least + rng.IntN(100)), byte(least + rng.IntN(100)), 255})
		}
		size := side + rng.IntN(side/4)
		class, bar := "lying", image.Pt(size/2, size/6)
		if i%2 == 1 {
			class, bar = "standing", image.Pt(bar.Y, bar.X)
		}
		m := image.NewRGBA(image.Rect(0, 0, size, size))
		draw.Draw(m, m.Bounds(), paint(0), image.Point{}, draw.Src)
		draw.Draw(m, image.Rectangle{Max: bar}.Add(image.Pt(rng.IntN(size-bar.X), rng.IntN(size-bar.Y))), paint(155), image.Point{}, draw.Src)

		var file strings.Builder
		var err error
		name := fmt.Sprint(i, ".png")
		if i%3 == 0 {
			name, err = fmt.Sprint("IMG_", i, ".JPG"), jpeg.Encode(&file, m, nil)
		} else {
			err = png.Encode(&file, m)
		}
		if err != nil || os.MkdirAll(filepath.Join(dir, class), 0o755) != nil || os.WriteFile(filepath.Join(dir, class, name), []byte(file.String()), 0o644) != nil {
			tb.Fatalf("cannot write %s in %s", name, dir)
		}
	}
	return dir
}

func TestAFolderOfPictures(t *testing.T) {
	t.Parallel()
	data, out := barPictures(t, 200, 14), t.TempDir()
	said := today(t).output(t, "", "local", "--data", data, "--out", out)
	if s := readSummary(t, out); *s.EvalAccuracy < 0.95 || !strings.Contains(said, "On the 20 held-out pictures") || !strings.Contains(said, "RECALL") {
		t.Errorf("the run ends as %+v, and says:\n%s", s, said)
	}
	larger := filepath.Join(barPictures(t, 10, 100), "standing")
	if got := today(t).output(t, "", "predict", "--model", out, larger); strings.Count(got, ",standing,") != 5 || !strings.Contains(got, "IMG_3.JPG") {
		t.Errorf("swarm predict says:\n%s", got)
	}
	for _, args := range [][]string{{"plan", "--data", data, "--profiles", "rpi3,laptop-mid"}, {"plan", "--model", "convnet"}, {"doctor", "--model", "convnet"}} {
		if got := today(t).output(t, "", args...); !strings.Contains(got, "convnet") {
			t.Errorf("swarm %s says:\n%s", args[0], got)
		}
	}
}

// Augmentation is on, so this also shows that a picture is varied alike by whoever gets it.
func TestAnyFleetTrainsTheSameConvnet(t *testing.T) {
	t.Parallel()
	job := slices.Concat(repeatable, []string{"--data", barPictures(t, 60, 12), "--width", "16", "--augment", "mirror", "--optimizer", "sgd", "--lr", "0.1", "--steps", "8"})
	want := readMetrics(t, today(t).local(t, append(job, "--workers", "1")...))
	three := today(t).local(t, append(job, "--workers", "3")...)

	// This worker has its own copy of the pictures, and falls back to the native engine.
	r := today(t).coordinator(t, t.TempDir(), job...)
	r.startWorker("own", "--engine", "torch", "--data", job[slices.Index(job, "--data")+1]).succeeds()
	r.succeeds()
	for _, out := range []string{three, r.out} {
		for i, line := range readMetrics(t, out) {
			if math.Abs(line.Loss-want[i].Loss) > 1e-5 {
				t.Errorf("line %d has the loss %v, and with one worker %v", i, line.Loss, want[i].Loss)
			}
		}
	}
	today(t).start(t, slices.Concat([]string{"local", "--out", three}, job, []string{"--steps", "10"})...).succeeds()
	if s := readSummary(t, three); s.Steps != 10 {
		t.Errorf("the resumed run ends as %+v", s)
	}
}

func TestAConvnetReadsIDX(t *testing.T) {
	s := local(t, "--model", "convnet", "--data", testenv.Fashion(t), "--width", "32", "--steps", "80", "--eval-samples", "1000", "--eval-every", "80", "--workers", "1")
	if *s.EvalAccuracy < 0.75 {
		t.Errorf("the accuracy is %v", *s.EvalAccuracy)
	}
}

func TestReleaseWorkerIsRefusedAConvnet(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		r := now.coordinator(t, t.TempDir(), "--data", barPictures(t, 20, 12), "--steps", "2")
		if said := old.start(t, r.workerArgs("old")...).fails(); !strings.Contains(said, "upgrade swarm there") {
			t.Errorf("the release's worker says %s", said)
		}
		now.start(t, r.workerArgs("new")...).succeeds()
		r.succeeds()
	})
}
