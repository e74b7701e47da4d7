package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// Speeds are compared in pairs of runs, one right after the other, since a shared
// machine's own speed drifts. Each figure is the median of the pairs' ratios.
var pairs = flag.Int("pairs", 3, "how many pairs of runs make a benchmark's figure")

// untimed steps are left out of every speed, on both sides.
const untimed = 3

func paired(b *testing.B, unit string, ours, theirs func() float64) {
	b.Helper()
	var ratios []float64
	var all []string
	for i := range *pairs {
		x, y := inTurn(i, ours, theirs)
		ratios, all = append(ratios, x/y), append(all, fmt.Sprintf("%.4g/%.4g", x, y))
	}
	report(b, unit, median(ratios))
	b.Logf("%s: %s", unit, strings.Join(all, "  "))
}

// inTurn lets each side go first in every other pair, so that neither always finds the machine warm.
func inTurn[T any](pair int, ours, theirs func() T) (x, y T) {
	if pair%2 == 0 {
		return ours(), theirs()
	}
	y = theirs()
	return ours(), y
}

func report(b *testing.B, unit string, value float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// speed returns a run's samples per second.
func speed(lines []rundir.Line) float64 {
	var samples, seconds float64
	for _, line := range lines[untimed:] {
		samples, seconds = samples+float64(line.Samples), seconds+line.Seconds
	}
	return samples / seconds
}

// Flags that swarm and the peer both take.

func textJob(b *testing.B, model string, steps, batch int) []string {
	return jobFlags(model, testenv.Text(b), steps, batch)
}

func fashionJob(b *testing.B, steps int) []string {
	return jobFlags("mlp", testenv.Fashion(b), steps, 512)
}

func jobFlags(model, data string, steps, batch int) []string {
	return []string{"--model", model, "--data", data, "--steps", strconv.Itoa(steps), "--global-batch", strconv.Itoa(batch), "--lr", "2e-3"}
}

// brief keeps evaluation, which no speed counts, from making a benchmark long.
var brief = []string{"--eval-samples", "1", "--eval-every", "1000000"}

// A place is a command line's prefix that says where it runs.
type place []string

func onCores(cores string) place { return place{"taskset", "-c", cores} }

func (p place) command(args ...string) *exec.Cmd {
	args = slices.Concat(p, args)
	return exec.Command(args[0], args[1:]...)
}

func (p place) swarm(b testing.TB, args ...string) *process {
	b.Helper()
	return startCommand(b, p.command(append([]string{binary(b)}, args...)...))
}

func (p place) local(b *testing.B, args ...string) []rundir.Line {
	b.Helper()
	return p.startLocal(b, args...)()
}

// startLocal returns a function that waits for the run's steps.
func (p place) startLocal(b *testing.B, args ...string) func() []rundir.Line {
	b.Helper()
	out := b.TempDir()
	run := p.swarm(b, slices.Concat([]string{"local", "--out", out}, brief, args)...)
	return func() []rundir.Line {
		run.succeeds()
		return readMetrics(b, out)
	}
}

func (p place) python(b *testing.B, script string, args ...string) *exec.Cmd {
	script, err := filepath.Abs(filepath.Join("testdata", script))
	if err != nil {
		b.Fatal(err)
	}
	return p.command(append([]string{testenv.Python(b), script}, args...)...)
}

func (p place) peer(b *testing.B, args ...string) *process {
	return startCommand(b, p.python(b, "peer.py", append([]string{"train"}, args...)...))
}

// steps waits for a peer, and returns what it printed.
func (p *process) steps() (lines []rundir.Line) {
	for text := range strings.Lines(p.succeeds()) {
		if line := (rundir.Line{}); json.Unmarshal([]byte(text), &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines
}

func BenchmarkOneCore(b *testing.B) {
	for _, model := range []string{"llama-small", "llama-medium", "mlp"} {
		b.Run(model, func(b *testing.B) {
			job := textJob(b, model, 25, 32)
			switch model {
			case "llama-medium":
				job = textJob(b, model, untimed+2, 8)
			case "mlp":
				job = fashionJob(b, 300)
			}
			core := onCores("1")
			paired(b, "x-PyTorch",
				func() float64 { return speed(core.local(b, job...)) },
				func() float64 { return speed(core.peer(b, job...).steps()) })
		})
	}
}

// BenchmarkTwoThreads also gives what this machine allows: the speed of two runs
// that share nothing, with a core each.
func BenchmarkTwoThreads(b *testing.B) {
	job := textJob(b, "llama-small", 30, 32)
	with := func(threads string) func() float64 {
		return func() float64 { return speed(onCores("0,1").local(b, append(job, "--threads", threads)...)) }
	}
	apart := func() float64 {
		first, second := onCores("0").startLocal(b, job...), onCores("1").startLocal(b, job...)
		return speed(first()) + speed(second())
	}
	paired(b, "x-one-thread", with("2"), with("1"))
	paired(b, "x-two-runs", with("2"), apart)
}

func BenchmarkWorkerMemory(b *testing.B) {
	for _, threads := range []string{"1", "4"} { // a Pi 3 uses four
		b.Run("threads="+threads, func(b *testing.B) {
			r := startCoordinator(b, b.TempDir(), append(textJob(b, "llama-small", 1000, 32), "--compress", "lowbit", "--eval-every", "15", "--eval-samples", "512")...)
			w := r.startWorker("pi", "--profile", "rpi3", "--threads", threads)
			awaitStep(b, r.out, 25)
			report(b, "MiB", w.peakMiB())
		})
	}
}

func needRoot(b testing.TB, why string) {
	if os.Geteuid() != 0 {
		b.Skipf("needs root, %s", why)
	}
}
