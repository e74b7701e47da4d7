package torch

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// BenchmarkBridge takes turns between a task through the engine, timed from Go,
// and the same step in plain PyTorch, timed inside Python. Neither includes an
// optimizer. overhead-% is the median over those pairs.
func BenchmarkBridge(b *testing.B) {
	b.Run("convnet", func(b *testing.B) {
		b.Setenv("FASHION_MNIST", testenv.Fashion(b))
		benchmarkBridge(b, convnetScript, 64)
	})
	b.Run("transformers", func(b *testing.B) {
		b.Setenv("TEXT_FILE", testenv.Text(b))
		benchmarkBridge(b, transformersScript, 16)
	})
}

func benchmarkBridge(b *testing.B, script string, batch int) {
	plain := startPlain(b, script)
	e := start(b, Options{Script: script})
	numbers := make([]int64, batch)
	var step int64
	pair := func() (ours, theirs time.Duration) {
		step++
		for i := range numbers {
			numbers[i] = (step*int64(batch) + int64(i)) * 7919 % e.Describe().TrainSamples
		}
		next := task(engine.Train, numbers)
		next.Version = uint64(step)
		start := time.Now()
		run(b, e, next)
		ours = time.Since(start)
		return ours, plain(numbers)
	}
	for range 5 {
		pair()
	}

	var ratios []float64
	var bridged, alone time.Duration
	for b.Loop() {
		ours, theirs := pair()
		ratios = append(ratios, float64(ours)/float64(theirs))
		bridged, alone = bridged+ours, alone+theirs
	}
	slices.Sort(ratios)
	b.ReportMetric(float64(bridged)/float64(b.N), "ns/op")
	b.ReportMetric(float64(alone)/float64(b.N), "plain-ns/op")
	b.ReportMetric(100*(ratios[len(ratios)/2]-1), "overhead-%")
}

// startPlain returns a function that does one step in testdata/plain.py.
func startPlain(b *testing.B, script string) func(numbers []int64) time.Duration {
	cmd := exec.CommandContext(b.Context(), python(b), "testdata/plain.py", script)
	cmd.Env = slices.Concat(defaultEnvironment, os.Environ(), Options{Threads: 1}.environment())
	in, err := cmd.StdinPipe()
	if err != nil {
		b.Fatal(err)
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		b.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	return func(numbers []int64) (took time.Duration) {
		fmt.Fprintln(in, strings.Trim(fmt.Sprint(numbers), "[]"))
		if _, err := fmt.Fscanln(out, &took); err != nil {
			b.Fatalf("plain PyTorch did not answer: %v", err)
		}
		return took
	}
}
