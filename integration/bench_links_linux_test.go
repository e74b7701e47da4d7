package integration

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
)

const nearAddress = "10.77.0.1"

// twoHosts makes two network namespaces with a core each, joined by a link of the
// given rate in both directions.
func twoHosts(b *testing.B, rate string) (near, far place) {
	names := []string{newNamespace(b), newNamespace(b)}
	shell(b, "ip -n %s link add wire type veth peer name wire netns %s", names[0], names[1])
	var hosts []place
	for i, name := range names {
		shell(b, "ip -n %s address add 10.77.0.%d/24 dev wire", name, i+1)
		shell(b, "ip -n %s link set wire up", name)
		shell(b, "tc -n %s qdisc add dev wire root tbf rate %s burst 16kb latency 200ms", name, rate)
		hosts = append(hosts, slices.Concat(place{"ip", "netns", "exec", name, "env", "GLOO_SOCKET_IFNAME=wire"}, onCores(fmt.Sprint(i))))
	}
	return hosts[0], hosts[1]
}

// across trains with the coordinator near, and a worker at each of the places.
func across(b *testing.B, near place, workers []place, job []string) ([]rundir.Line, coordinator.Summary) {
	out := b.TempDir()
	r := awaitCoordinator(near.swarm(b, slices.Concat([]string{"coordinator", "--out", out, "--min-workers", fmt.Sprint(len(workers))}, job)...), out)
	var started []*process
	for i, at := range workers {
		started = append(started, at.swarm(b, r.workerArgs([]string{"near", "far"}[i])...))
	}
	r.succeeds()
	for _, w := range started {
		w.kill()
	}
	return readMetrics(b, out), readSummary(b, out)
}

func ddp(b *testing.B, near, far place, args ...string) []rundir.Line {
	args = append(args, "--ranks", "2", "--meet", nearAddress+":29500")
	other := far.peer(b, append(slices.Clip(args), "--rank", "1")...)
	defer other.succeeds()
	return near.peer(b, args...).steps()
}

func farShare(s coordinator.Summary) float64 {
	i := slices.IndexFunc(s.Workers, func(w coordinator.WorkerSummary) bool { return w.Name == "far" })
	return float64(s.Workers[i].Samples) / float64(s.Samples)
}

// BenchmarkSlowLink compares step times over 20 Mbit/s, with default flags.
func BenchmarkSlowLink(b *testing.B) {
	near, far := twoHosts(b, "20mbit")
	ours := func() float64 {
		lines, s := across(b, near, []place{near, far}, append(textJob(b, "llama-small", 50, 32), brief...))
		report(b, "far-share", farShare(s))
		return speed(lines)
	}
	paired(b, "x-DDP", ours, func() float64 { return speed(ddp(b, near, far, textJob(b, "llama-small", untimed+3, 32)...)) })
	paired(b, "x-PowerSGD", ours, func() float64 {
		return speed(ddp(b, near, far, append(textJob(b, "llama-small", untimed+15, 32), "--powersgd")...))
	})
}

// BenchmarkAutoCodec gives the time of --compress auto over that of lowbit, with one
// worker behind a steady slow link. Every step counts, since auto pays for learning
// the link in the first ones.
func BenchmarkAutoCodec(b *testing.B) {
	for _, rate := range []string{"2mbit", "20mbit"} {
		for _, model := range []string{"llama-tiny", "llama-small"} {
			b.Run(rate+"/"+model, func(b *testing.B) {
				near, far := twoHosts(b, rate)
				with := func(codec string) func() []rundir.Line {
					return func() []rundir.Line {
						lines, _ := across(b, near, []place{far}, slices.Concat(textJob(b, model, 40, 32), brief, []string{"--compress", codec}))
						return lines
					}
				}
				var ratios, others []float64
				for i := range *pairs {
					auto, lowbit := inTurn(i, with("auto"), with("lowbit"))
					ratios, others = append(ratios, wholeSpeed(lowbit)/wholeSpeed(auto)), append(others, stepsNotLowBit(auto, lowbit))
				}
				report(b, "x-lowbit-time", median(ratios))
				report(b, "of-40-steps-not-lowbit", median(others))
				b.Logf("times: %.3g; steps that were not lowbit: %g", ratios, others)
			})
		}
	}
}

// stepsNotLowBit tells a step's codec by its size: in either direction, every other
// codec takes more than twice the bytes of the largest step under lowbit.
func stepsNotLowBit(lines, lowbit []rundir.Line) (count float64) {
	var up, down int64
	for _, line := range lowbit {
		up, down = max(up, line.GradientBytes), max(down, line.DeltaBytes)
	}
	for _, line := range lines {
		if line.GradientBytes > 2*up || line.DeltaBytes > 2*down {
			count++
		}
	}
	return count
}

// BenchmarkTimeToLoss runs the whole job over that link. Plain DDP would take
// twenty minutes, so it is cut short. With SWARM_BENCH_PLOT set to a file's name,
// it draws the three curves there.
func BenchmarkTimeToLoss(b *testing.B) {
	near, far := twoHosts(b, "20mbit")
	job := slices.Clip(textJob(b, "llama-small", 750, 32))
	ours, s := across(b, near, []place{near, far}, append(job, "--eval-every", "1000"))
	powerSGD := ddp(b, near, far, append(job, "--powersgd", "--evaluate")...)
	plain := ddp(b, near, far, append(job, "--stop-after", "40")...)
	report(b, "swarm-loss", *s.EvalLoss)
	report(b, "swarm-s/step", 32/speed(ours))
	report(b, "far-share", farShare(s))
	report(b, "PowerSGD-loss", *powerSGD[len(powerSGD)-1].EvalLoss)
	report(b, "PowerSGD-s/step", 32/speed(powerSGD))
	report(b, "DDP-s/step", 32/speed(plain))
	if path := os.Getenv("SWARM_BENCH_PLOT"); path != "" {
		svg := plotLosses("seconds, on two hosts joined at 20 Mbit/s", []string{"swarm", "DDP with PowerSGD", "DDP, first 40 steps"}, ours, powerSGD, plain)
		if err := os.WriteFile(path, []byte(svg), 0o644); err != nil {
			b.Fatal(err)
		}
	}
}

// plotLosses draws training loss, as means of five steps, against wall time.
func plotLosses(axis string, names []string, runs ...[]rundir.Line) string {
	const width, height, left, top, lowest, highest, stride = 640.0, 280.0, 56.0, 16.0, 1.5, 4.0, 5
	var longest float64
	for _, lines := range runs {
		longest = max(longest, totalSeconds(lines))
	}
	x := func(seconds float64) float64 { return left + width*seconds/longest }
	y := func(loss float64) float64 { return top + height*(highest-loss)/(highest-lowest) }

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 344" font-family="sans-serif" font-size="13"><rect width="720" height="344" fill="#fff"/>`)
	for loss := lowest; loss <= highest; loss += 0.5 {
		draw(`<path d="M%g %.0fh%g" stroke="#ddd"/><text x="%g" y="%.0f" text-anchor="end">%.1f</text>`, left, y(loss), width, left-8, y(loss)+4, loss)
	}
	for seconds := 0.0; seconds <= longest; seconds += 10 * math.Ceil(longest/90) {
		draw(`<text x="%.0f" y="%g" text-anchor="middle">%g</text>`, x(seconds), top+height+18, seconds)
	}
	draw(`<text x="%g" y="336" text-anchor="middle">%s</text>`, left+width/2, axis)
	draw(`<text transform="translate(16 %g) rotate(-90)" text-anchor="middle">training loss</text>`, top+height/2)
	for i, lines := range runs {
		colour, points, seconds := []string{"#c2410c", "#1d4ed8", "#555", "#15803d"}[i], "", 0.0
		for steps := range slices.Chunk(lines, stride) {
			var loss float64
			for _, line := range steps {
				seconds, loss = seconds+line.Seconds, loss+line.Loss/float64(len(steps))
			}
			if loss <= highest {
				points += fmt.Sprintf("%.0f,%.0f ", x(seconds), y(loss))
			}
		}
		draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/><text x="540" y="%d" fill="%[2]s">%[4]s</text>`, points, colour, 40+18*i, names[i])
	}
	draw(`</svg>`)
	return svg.String()
}
