package torch

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
)

// TestChildDiesWithItsWorker runs this test binary again as the worker.
func TestChildDiesWithItsWorker(t *testing.T) {
	if os.Getenv("TORCH_TEST_WORKER") != "" {
		beWorker(t)
		return
	}
	python(t)
	printed, _ := newLog()
	temp := t.TempDir()
	worker := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	worker.Env = append(os.Environ(), "TORCH_TEST_WORKER=1", "TMPDIR="+temp)
	worker.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	worker.Stderr = &output{log: zerolog.New(printed)}
	if err := worker.Start(); err != nil {
		t.Fatal(err)
	}
	printed.await(t, "ready")
	if err := syscall.Kill(-worker.Process.Pid, syscall.SIGINT); err != nil { // as a terminal sends Ctrl-C
		t.Fatal(err)
	}
	var child, grandchild int
	if _, err := fmt.Sscanf(printed.await(t, "stuck"), "stuck %d %d", &child, &grandchild); err != nil {
		t.Fatal(err)
	}
	guard, err := syscall.Getpgid(child)
	if err != nil {
		t.Fatal(err)
	}

	_ = worker.Process.Kill()
	_ = worker.Wait()
	deadline := time.Now().Add(30 * time.Second)
	for _, pid := range []int{child, grandchild, guard} {
		for running(pid) {
			if time.Now().After(deadline) {
				_ = syscall.Kill(-guard, syscall.SIGKILL)
				t.Fatalf("process %d outlived the worker", pid)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func beWorker(t *testing.T) {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	printed, log := newLog()
	e := start(t, Options{Script: "testdata/unruly.py", Log: log})
	fmt.Fprintln(os.Stderr, "ready")
	<-interrupted
	go func() { fmt.Fprintln(os.Stderr, printed.await(t, "stuck")) }()
	run(t, e, task(engine.Train, []int64{stuck}))
}

// running does not count a zombie, which waits only for init.
func running(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}
