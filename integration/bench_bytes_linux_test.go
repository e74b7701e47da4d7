package integration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// These measure bytes and loss under --schedule even, so they repeat exactly, and
// the runs of a trial may share the machine.

// A trial is some runs that go on at once. Each function waits for one.
type trial []func() coordinator.Summary

func startEven(b *testing.B, job []string, workers, seed int, codec string) func() coordinator.Summary {
	return startLocal(b, slices.Concat(job, strings.Fields("--compress "+codec), []string{
		"--schedule", "even", "--workers", strconv.Itoa(workers), "--seed", strconv.Itoa(seed), "--threads", "1", "--eval-every", "1000000",
	})...)
}

func startTrial(b *testing.B, job []string, workers, seeds int, codec string) (t trial) {
	for seed := range seeds {
		t = append(t, startEven(b, job, workers, seed, codec))
	}
	return t
}

type outcome struct{ bytes, loss, accuracy float64 }

func (t trial) mean() (mean outcome) {
	for _, wait := range t {
		s, n := wait(), float64(len(t))
		mean.bytes += float64(s.BytesUp+s.BytesDown) / n
		mean.loss += *s.EvalLoss / n
		if s.EvalAccuracy != nil {
			mean.accuracy += *s.EvalAccuracy / n
		}
	}
	return mean
}

func (o outcome) reportBeside(b *testing.B, exact outcome) {
	report(b, "MB", o.bytes/1e6)
	report(b, "x-fewer-bytes", exact.bytes/o.bytes)
	report(b, "loss", o.loss)
	report(b, "loss-gap", o.loss-exact.loss)
	if o.accuracy > 0 {
		report(b, "accuracy", o.accuracy)
		report(b, "accuracy-gap", o.accuracy-exact.accuracy)
	}
}

// BenchmarkLowBit compares lowbit with none over three seeds. An exact run's loss
// does not depend on its fleet, nor its bytes on its seed, so three exact runs
// serve all nine pairs.
func BenchmarkLowBit(b *testing.B) {
	fleets := []int{1, 2, 8}
	for name, job := range map[string]func(*testing.B) []string{
		"shakespeare": func(b *testing.B) []string { return textJob(b, "llama-small", 750, 32) },
		"fashion":     func(b *testing.B) []string { return fashionJob(b, 1500) },
	} {
		b.Run(name, func(b *testing.B) {
			var exact trial
			for seed, workers := range fleets {
				exact = append(exact, startEven(b, job(b), workers, seed, "none"))
			}
			for i, workers := range fleets {
				want := exact.mean()
				want.bytes = exact[i : i+1].mean().bytes
				b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
					startTrial(b, job(b), workers, len(exact), "lowbit").mean().reportBeside(b, want)
				})
			}
		})
	}
}

// BenchmarkCodecs gives loss against bytes for each codec and setting, on prose,
// on source code and on pictures.
func BenchmarkCodecs(b *testing.B) {
	const workers, seeds = 2, 2
	for name, job := range map[string]func(*testing.B) []string{
		"prose":   func(b *testing.B) []string { return jobFlags("llama-tiny", testenv.Text(b), 400, 32) },
		"source":  func(b *testing.B) []string { return jobFlags("llama-tiny", demoText(b), 400, 32) },
		"fashion": func(b *testing.B) []string { return fashionJob(b, 400) },
	} {
		b.Run(name, func(b *testing.B) {
			exact := startTrial(b, job(b), workers, seeds, "none").mean()
			b.Run("none", func(b *testing.B) { exact.reportBeside(b, exact) })
			for _, codec := range []string{
				"fp16", "qsgd", "qsgd --qsgd-bits=4", "qsgd --qsgd-bits=2",
				"topk --error-feedback=0", "topk --error-feedback=0.5", "topk --error-feedback=1",
				"lowbit", "lowbit --error-feedback=1",
			} {
				b.Run(codec, func(b *testing.B) { startTrial(b, job(b), workers, seeds, codec).mean().reportBeside(b, exact) })
			}
		})
	}
}
