package muon

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// A parityCase is several steps on one matrix.
type parityCase struct {
	Name     string   `json:"name"`
	Shape    [2]int   `json:"shape"`
	Settings Settings `json:"settings"`

	weights, gradients []float32
}

func parityCases() []parityCase {
	const steps = 6
	var cases []parityCase
	rng := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][2]int{{128, 128}, {352, 128}, {128, 352}, {37, 21}, {1, 50}} {
		for _, name := range []string{"normal", "power law"} {
			c := parityCase{
				Name: fmt.Sprintf("%s %dx%d", name, shape[0], shape[1]), Shape: shape,
				Settings: Settings{Rate: 0.01, GradScale: 0.25, Momentum: 0.9, WeightDecay: 0.1},
				weights:  scaled(0.02)(rng, shape[0], shape[1]),
			}
			for range steps {
				c.gradients = append(c.gradients, sources[name](rng, shape[0], shape[1])...)
			}
			cases = append(cases, c)
		}
	}
	return cases
}

// errorOf compares the change that a method makes to the weights with the change to want.
func (c parityCase) errorOf(method Method, want []float32) float64 {
	rows, cols, s := c.Shape[0], c.Shape[1], c.Settings
	s.Method = method
	m, tensor := New(1), newTensor(c.weights, rows, cols)
	for gradient := range slices.Chunk(c.gradients, rows*cols) {
		tensor.step(m, gradient, s)
	}
	change := func(end []float32) matrix { return mix(1, widen(end, rows, cols), -1, widen(c.weights, rows, cols)) }
	return relativeError(change(tensor.Weights), change(want))
}

// runPyTorch returns the folder of reference.py's results.
func runPyTorch(t *testing.T, cases []parityCase) string {
	python, folder := testenv.Python(t), t.TempDir()
	index, err := json.Marshal(cases)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]byte{"cases.json": index}
	for _, c := range cases {
		files[c.Name+".weights"], files[c.Name+".gradients"] = raw.Bytes(c.weights), raw.Bytes(c.gradients)
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.CommandContext(t.Context(), python, "testdata/reference.py", folder).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return folder
}

func TestAgreesWithPyTorch(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Python")
	}
	cases := parityCases()
	folder := runPyTorch(t, cases)
	for _, reference := range []struct {
		name      string
		method    Method
		tolerance float64
	}{
		{"rational", Rational, 1e-3},
		{"newton-schulz", NewtonSchulz, 1e-3},
		{"builtin", NewtonSchulz, 0.08}, // PyTorch's own passes are in bfloat16.
	} {
		t.Run(reference.name, func(t *testing.T) {
			for _, c := range cases {
				want, err := os.ReadFile(filepath.Join(folder, c.Name+"."+reference.name))
				if reference.name == "builtin" && errors.Is(err, fs.ErrNotExist) {
					t.Skip("this PyTorch has no torch.optim.Muon")
				}
				if err != nil {
					t.Fatal(err)
				}
				e := c.errorOf(reference.method, raw.Slice[float32](want))
				t.Logf("%s: relative error %.1e", c.Name, e)
				if !(e <= reference.tolerance) {
					t.Errorf("%s: the change of the weights is off by more than %v", c.Name, reference.tolerance)
				}
			}
		})
	}
}
