package integration

import (
	"encoding/json"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// local runs swarm local to its end, and returns its summary.
func local(tb testing.TB, args ...string) coordinator.Summary {
	tb.Helper()
	return startLocal(tb, args...)()
}

// startLocal starts swarm local, and returns a function that waits for its summary.
func startLocal(tb testing.TB, args ...string) func() coordinator.Summary {
	tb.Helper()
	out := tb.TempDir()
	p := start(tb, slices.Concat([]string{"local", "--out", out}, args)...)
	return func() coordinator.Summary {
		p.succeeds()
		return readSummary(tb, out)
	}
}

func TestFirstRun(t *testing.T) {
	p := start(t, "local")
	output := p.succeeds()
	for _, want := range []string{"plays profile rpi3 (batch 2 x accumulation 100)", "plays profile rpi4-4g", "plays profile laptop-mid", "codec grid", "Compression saved", "writes:"} {
		if !strings.Contains(output, want) {
			t.Errorf("the output lacks %q", want)
		}
	}
	runs, _ := filepath.Glob(filepath.Join(p.Dir, "runs", "*"))
	if len(runs) != 1 {
		t.Fatalf("the runs are %v", runs)
	}
	s := readSummary(t, runs[0])
	if plain := 2 * 3 * 4 * s.Parameters * s.Steps; *s.EvalLoss >= 1.7 || s.Resyncs > 0 || s.BytesUp+s.BytesDown > plain/25 {
		t.Errorf("loss %v, %d resyncs, %d bytes where float32 takes %d", *s.EvalLoss, s.Resyncs, s.BytesUp+s.BytesDown, plain)
	}
	samples := make(map[string]int64)
	for _, w := range s.Workers {
		samples[w.Name] = w.Samples
	}
	if samples["laptop"] <= samples["pi3"] {
		t.Errorf("the workers did %v", samples)
	}
	_, written, _ := strings.Cut(output, "writes:")
	if lines := strings.Split(written, "\n"); len(slices.Compact(slices.Sorted(slices.Values(lines)))) < len(lines)/2 {
		t.Errorf("it repeats itself:%s", written)
	}
}

func TestOneWorkerAndFiveTrainTheSameModel(t *testing.T) {
	text := demoText(t)
	job := []string{"--model", "llama-tiny", "--data", text, "--steps", "40", "--compress", "none"}
	one, five := local(t, append(job, "--workers", "1")...), local(t, append(job, "--workers", "5")...)
	if math.Abs(*one.EvalLoss-*five.EvalLoss) > 0.001 || *one.EvalLoss > 4 || len(five.Workers) != 5 {
		t.Errorf("one worker ends at %v, and %d at %v", *one.EvalLoss, len(five.Workers), *five.EvalLoss)
	}

	// The saved model has the loss that the run reported.
	all := readFile(t, text)
	heldOut := filepath.Join(t.TempDir(), "held-out.txt")
	if err := os.WriteFile(heldOut, all[len(all)*9/10:], 0o644); err != nil {
		t.Fatal(err)
	}
	var got struct {
		Loss float64 `json:"eval_loss"`
	}
	output := start(t, "eval", "--model", filepath.Join(five.Out, "model"), "--data", heldOut, "--json").succeeds()
	if err := json.Unmarshal([]byte(output), &got); err != nil || math.Abs(got.Loss-*five.EvalLoss) > 1e-5 {
		t.Errorf("swarm eval says %s (%v), and the run %v", output, err, *five.EvalLoss)
	}
}

func demoText(tb testing.TB) string {
	path, err := filepath.Abs("../internal/tool/local/demo.txt")
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

func TestFashion(t *testing.T) {
	s := local(t, "--data", testenv.Fashion(t), "--steps", "400", "--workers", "2", "--compress", "lowbit", "--schedule", "even")
	if s.Parameters != 235146 || *s.EvalAccuracy < 0.84 {
		t.Errorf("%d parameters reach accuracy %v", s.Parameters, *s.EvalAccuracy)
	}
}

func TestWorkerWithTheDataGetsOnlyNumbers(t *testing.T) {
	var runs [2]coordinator.Summary
	for i, own := range [][]string{nil, {"--data", demoText(t)}} {
		r := startCoordinator(t, t.TempDir(), "--data", demoText(t), "--model", "llama-tiny", "--layers", "1", "--width", "8", "--heads", "2", "--steps", "5", "--compress", "none")
		r.startWorker("w", own...).succeeds()
		r.succeeds()
		runs[i] = readSummary(t, r.out)
	}
	if *runs[0].EvalLoss != *runs[1].EvalLoss || runs[1].BytesDown >= runs[0].BytesDown-5000 {
		t.Errorf("with samples sent: %+v\nwith its own: %+v", runs[0], runs[1])
	}
}

func TestArchitecturesKeepEqualReplicas(t *testing.T) {
	emulators := map[string][]string{"arm64": {"qemu-aarch64", "-cpu", "cortex-a53"}, "arm": {"qemu-arm"}}
	for _, emulator := range emulators {
		if _, err := exec.LookPath(emulator[0]); err != nil || runtime.GOARCH != "amd64" {
			t.Skipf("needs %s on an x86 machine", emulator[0])
		}
	}
	r := startCoordinator(t, t.TempDir(), "--demo", "--layers", "1", "--width", "32", "--context", "16", "--steps", "15", "--global-batch", "3",
		"--eval-samples", "6", "--compress", "lowbit", "--schedule", "even", "--min-workers", "3", "--heartbeat-timeout", "5m")
	r.startWorker("amd64")
	for arch, emulator := range emulators {
		path, err := build(arch)
		if err != nil {
			t.Fatal(err)
		}
		startCommand(t, exec.Command(emulator[0], slices.Concat(emulator[1:], []string{path}, r.workerArgs(arch))...))
	}
	r.succeeds()
	s := readSummary(t, r.out)
	for _, w := range s.Workers {
		if w.Samples != 15 || len(s.Counts) > 0 {
			t.Errorf("%s did %d samples; counts are %v", w.Name, w.Samples, s.Counts)
		}
	}
}

func TestMistakesNameTheirCauseAndRemedy(t *testing.T) {
	dir := t.TempDir()
	file := func(name, content string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	nobody := freeAddress(t)

	for _, c := range []struct {
		args  string
		code  int
		words []string
	}{
		{"local --data nowhere.txt", 1, []string{"nowhere.txt"}},
		{"local --data " + file("empty.txt", ""), 1, []string{"empty.txt", "empty"}},
		{"local --data " + file("short.txt", "To be."), 1, []string{"short.txt", "--context"}},
		{"coordinator --demo --listen " + taken.Addr().String(), 1, []string{"in use", "--listen"}},
		{"coordinator --demo --listen 127.0.0.1:0 --http " + taken.Addr().String(), 1, []string{"in use", "--http"}},
		{"worker --insecure --give-up-after 1ms --coordinator " + nobody, 1, []string{nobody, "refused", "check that it is running"}},
		{"worker --give-up-after 1ms --coordinator " + nobody, 1, []string{nobody, "refused"}},
		{"worker --discovery off", 2, []string{"--coordinator"}},
		{"worker --coordinator-key abc --coordinator " + nobody, 2, []string{"--coordinator-key", "24"}},
		{"coordinator --demo --follow " + nobody, 2, []string{"--identity"}},
		{"approve 1234-5678", 2, []string{"--token"}},
		{"worker --insecure --coordinator a:b:c:d/", 2, []string{"HOST:PORT"}},
		{"worker --insecure --coordinator x --profile rpi9", 2, []string{"rpi9", "rpi3"}},
		{"coordinator", 2, []string{"--data"}},
		{"local --steps -3", 2, []string{"--steps", "from 1"}},
		{"local --steps 0", 2, []string{"--steps", "is 0"}},
		{"local --steps 5 --epochs 2", 2, []string{"give one"}},
		{"local --lr NaN", 2, []string{"--lr", "above 0"}},
		{"local --compress zip", 2, []string{"zip", "lowbit"}},
		{"local --qsgd-bits 12", 2, []string{"--qsgd-bits", "2 to 8"}},
		{"local --global-batch many", 2, []string{"fleet"}},
		{"local --model llama-huge", 2, []string{"llama-huge", "llama-medium"}},
		{"local --max-memory 1MiB", 1, []string{"needs at least", "--max-memory"}},
	} {
		p := start(t, strings.Fields(c.args)...)
		code, output := p.exitCode(), p.output.String()
		if code != c.code || slices.ContainsFunc(c.words, func(word string) bool { return !strings.Contains(output, word) }) {
			t.Errorf("swarm %s ends with %d and says %q; want %d and %q", c.args, code, output, c.code, c.words)
		}
	}
}
