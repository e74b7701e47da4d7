//go:build unix

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/swarm/swarm/internal/watch/status"
)

func TestHungWorkerReturnsAsItself(t *testing.T) {
	t.Parallel()
	r := startCoordinator(t, t.TempDir(), openJob(t, "--steps", "1000000")...)
	hung := r.startWorker("beta")
	r.await("beta to work", func(s *status.Run) bool { return row(s, "beta").Samples > 0 })
	hung.signal(syscall.SIGSTOP)
	if name := r.startWorker("beta").output.await(t, `joined the run .*, as (\S+)`)[1]; name != "beta" {
		t.Errorf("it has returned as %s", name)
	}
}

func TestClonesKeepTheirRowsThroughRestarts(t *testing.T) {
	t.Parallel()
	out, job := t.TempDir(), openJob(t, "--steps", "1000000", "--min-workers", "9", "--listen", freeAddress(t))
	r := startCoordinator(t, out, job...)
	clones := []*struct {
		name, profile, state string
		*process
	}{{"pi", "rpi3", t.TempDir(), nil}, {"pi-2", "rpi4-4g", t.TempDir(), nil}, {"pi-3", "server", t.TempDir(), nil}}
	join := func(order ...int) {
		for _, i := range order {
			c := clones[i]
			c.process = r.startWorker("pi", "--profile", c.profile, "--state-dir", c.state)
			c.output.await(t, `joined the run .*, as `+c.name+`\n`)
		}
	}
	join(0, 1, 2)
	eventually(t, "the names to be saved", func() bool {
		names, _ := os.ReadFile(filepath.Join(out, "names.json"))
		return strings.Contains(string(names), "pi-3")
	})

	// The workers dial the restarted coordinator in the opposite order.
	for _, c := range clones {
		c.signal(syscall.SIGSTOP)
	}
	r.kill()
	r = startCoordinator(t, out, job...)
	for _, c := range slices.Backward(clones) {
		c.signal(syscall.SIGCONT)
		r.await(c.name+" in its row", func(s *status.Run) bool { return row(s, c.name).Profile == c.profile })
	}

	for _, c := range clones {
		c.kill()
	}
	r.kill()
	r = startCoordinator(t, out, job...)
	join(1, 2, 0)
}
