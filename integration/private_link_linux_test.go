package integration

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

func TestWorkerDialsOnlyOnceItsPrivateLinkIsLost(t *testing.T) {
	t.Parallel()
	near, file, err := link.Pair()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	far, err := net.FileConn(file)
	if err != nil {
		t.Fatal(err)
	}
	unused, other := net.Pipe() // A link on which no worker speaks must not hold up the run's end.
	defer other.Close()

	job := toyJob(endless)
	job.PrivateLinks = []net.Conn{near, unused}
	h := host(t, job)
	router := startProxy(t, h.Addresses[0])
	h.join(worker.Config{Name: "w", Coordinator: router.address, PrivateLink: far, Model: newToy(8)})
	h.awaitSamples("w")
	if router.down.Load() > 0 {
		t.Error("the worker dialled, though it had a link")
	}

	// The port asks for the token as it always does.
	wantError(t, h.join(worker.Config{Insecure: true, Model: newToy(8)}).wait(), "join token")

	_ = near.Close()
	eventually(t, "the worker to dial", func() bool { return router.down.Load() > 0 })
	h.awaitSamples("w")
	h.control(status.Stop)
	h.finish()
}

func TestLocalWorkersHaveNoTCPLink(t *testing.T) {
	out := t.TempDir()
	p := start(t, "local", "--out", out, "--workers", "2", "--data", smallTable(t), "--steps", fmt.Sprint(int(endless)))
	awaitStep(t, out, 1)

	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Process.Pid))
	var children []string
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		children = append(children, strings.Fields(string(text))...)
	}
	if len(lists) == 0 {
		t.Skip("this kernel does not list a process's children")
	} else if len(children) != 2 {
		t.Fatalf("the children are %v", children)
	}
	unix := string(readFile(t, "/proc/net/unix"))
	for _, pid := range children {
		var sockets []string
		descriptors, _ := filepath.Glob("/proc/" + pid + "/fd/*")
		for _, path := range descriptors {
			target, _ := os.Readlink(path)
			if inode, ok := strings.CutPrefix(target, "socket:"); ok {
				sockets = append(sockets, strings.Trim(inode, "[]"))
			}
		}
		// A Unix socket's line ends with its inode if it has no name.
		if len(sockets) != 1 || !strings.Contains(unix, " "+sockets[0]+"\n") {
			t.Errorf("worker %s has the sockets %v, and should have one that is private", pid, sockets)
		}
	}
}
