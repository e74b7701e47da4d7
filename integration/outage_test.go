//go:build unix

package integration

import (
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/swarm/swarm/internal/watch/status"
)

// The outage outlasts the run's whole budget, so a run that counted it would end with it.
func TestOutageDoesNotUseUpTheDuration(t *testing.T) {
	t.Parallel()
	const budget, outage = 4 * time.Second, 6 * time.Second
	type cluster struct {
		*run
		router  *proxy
		workers []*process
	}
	freeze := func(processes ...*process) {
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
			for _, p := range processes {
				p.signal(signal)
			}
			if signal == syscall.SIGSTOP {
				time.Sleep(outage)
			}
		}
	}
	for name, inflict := range map[string]func(cluster){
		"sleeping coordinator": func(c cluster) { freeze(c.process) },
		"frozen workers":       func(c cluster) { freeze(c.workers...) },
		"partition": func(c cluster) {
			c.router.frozen.Lock()
			defer c.router.frozen.Unlock()
			time.Sleep(outage)
		},
		"no workers": func(c cluster) {
			for _, w := range c.workers {
				w.kill()
			}
			time.Sleep(outage)
			c.startWorker("late")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster{run: startCoordinator(t, t.TempDir(), smallJob("--duration", budget.String(), "--min-workers", "2", "--gossip", "off")...)}
			c.router = startProxy(t, c.address)
			for _, name := range []string{"a", "b"} {
				c.workers = append(c.workers, c.startWorker(name, "--coordinator", c.router.address))
			}
			awaitStep(t, c.out, 5)
			inflict(c)
			output := c.succeeds()

			lines := readMetrics(t, c.out)
			checkDuration(t, lines, budget)
			for _, advice := range regexp.MustCompile(`--global-batch (\d+)`).FindAllStringSubmatch(output, -1) {
				if batch, _ := strconv.Atoi(advice[1]); batch > 1000*8 {
					t.Errorf("the outage was taken for traffic: %s", advice[0])
				}
			}
		})
	}
}

// With no gossip and an hour's timeout, only the missing pulse can show that it has stopped.
func TestPausedWorkerDoesNotFreezeAFleetOfProfiles(t *testing.T) {
	t.Parallel()
	r := startCoordinator(t, t.TempDir(), "--demo", "--layers", "1", "--width", "16", "--context", "8", "--steps", "1000000", "--eval-every", "1000000",
		"--schedule", "profile", "--min-workers", "2", "--gossip", "off", "--heartbeat-timeout", "1h")
	r.startWorker("steady", "--profile", "rpi3")
	paused := r.startWorker("paused", "--profile", "rpi3")
	for range 2 {
		awaitStep(t, r.out, stepsDone(r.out)+10)
		paused.signal(syscall.SIGSTOP)
		awaitStep(t, r.out, stepsDone(r.out)+10)
		before := r.await("it to be silent", func(s *status.Run) bool { return row(s, "paused").State == status.Silent })
		paused.signal(syscall.SIGCONT)
		r.await("it to work again", func(s *status.Run) bool { return row(s, "paused").Samples > row(before, "paused").Samples })
	}
}
