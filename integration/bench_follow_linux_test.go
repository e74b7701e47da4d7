package integration

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"
)

// BenchmarkFollowing gives the wall time of a followed run over that of one alone. The leader and
// its worker share a core, so all that the leader does for its follower is taken from training.
func BenchmarkFollowing(b *testing.B) {
	for _, rate := range []string{"100mbit", "1gbit"} {
		b.Run(rate, func(b *testing.B) {
			l := newLAN(b)
			first, second := l.machine("first"), l.machine("second")
			shell(b, "tc -n %s qdisc add dev eth0 root tbf rate %s burst 256kb latency 200ms", first.netns, rate)
			on := func(m *machine, core string) place { return slices.Concat(m.place(), onCores(core)) }
			const steps = 300
			job := slices.Concat([]string{"coordinator", "--identity", first.identity()}, textJob(b, "llama-small", steps, 32), brief)
			seconds := func(followed bool) func() float64 {
				return func() float64 {
					out := b.TempDir()
					r := awaitCoordinator(on(first, "0").swarm(b, append(job, "--out", out)...), out)
					worker := on(first, "0").swarm(b, r.workerArgs("worker")...)
					awaitStep(b, out, untimed)
					began := time.Now()
					if followed {
						defer on(second, "1").swarm(b, append(job, "--out", b.TempDir(), "--follow", first.ip)...).succeeds()
					}
					r.output.await(b, fmt.Sprintf("step %d: held-out", steps))
					defer r.succeeds()
					defer worker.succeeds()
					return time.Since(began).Seconds()
				}
			}
			paired(b, "x-time-alone", seconds(true), seconds(false))
		})
	}
}

// BenchmarkTakeover gives the seconds from the loss of the leader's machine to its follower's first
// step, with default timeouts, and the steps that are done again.
func BenchmarkTakeover(b *testing.B) {
	var seconds, redone []float64
	for i := range *pairs {
		p := newPair(b, textJob(b, "llama-small", 100000, 32)...)
		first, second := p.hosts[0], p.hosts[1]
		shell(b, "tc -n %s qdisc add dev eth0 root tbf rate 1gbit burst 256kb latency 200ms", first.netns)
		worker := p.machine("pi").swarm("worker", "--coordinator", first.ip, "--token", p.token)
		awaitStep(b, first.out, 60+17*i)
		first.plug("island") // so that no link is seen to close
		lost, done := time.Now(), stepsDone(first.out)
		p.lose(first)
		held, _ := strconv.Atoi(p.runs[second].output.await(b, `taking over at step (\d+)`)[1])
		awaitStep(b, second.out, held+1)
		seconds, redone = append(seconds, time.Since(lost).Seconds()), append(redone, float64(done-held))
		worker.kill()
		p.runs[second].kill()
	}
	report(b, "seconds", median(seconds))
	b.Logf("seconds: %.3g; steps done again: %g", seconds, redone)
}

// BenchmarkNewAddress gives the seconds from a change of the coordinator's address to its next step.
func BenchmarkNewAddress(b *testing.B) {
	for _, gossip := range []string{"", "off"} {
		b.Run("gossip="+gossip, func(b *testing.B) {
			l := newLAN(b)
			host := l.machine("host")
			r := host.coordinate(append([]string{"--gossip=" + gossip}, slowJob...)...)
			l.machine("pi").toy("", r.token)
			var seconds []float64
			for i := range *pairs {
				awaitStep(b, host.out, stepsDone(host.out)+10)
				host.readdress(fmt.Sprint("192.168.7.", 100+i))
				began := time.Now()
				awaitStep(b, host.out, stepsDone(host.out)+2)
				seconds = append(seconds, time.Since(began).Seconds())
			}
			report(b, "seconds", median(seconds))
			b.Logf("seconds: %.3g", seconds)
		})
	}
}
