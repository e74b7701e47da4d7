//go:build unix

package torch

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// guardSource waits for the end of its standard input, which only the worker
// holds open, and then kills its whole process group.
const guardSource = "import os; os.read(0, 1); os.killpg(0, 9)  # ends swarm's torch engine with its worker"

// A tether ends the child, and whatever that started, when the worker ends.
//
// They run in a process group of their own, where the terminal's Ctrl-C does not
// reach, led by a small guard process. A thread in the child would not do, for
// user code can hold the interpreter's lock for ever; nor would a parent-death
// signal, which macOS lacks and which spares grandchildren.
type tether struct {
	guard    *exec.Cmd
	child    *os.Process
	lifeline io.Closer // never used, but the collector would close it
	once     sync.Once
}

func startTethered(cmd *exec.Cmd) (*tether, error) {
	t := &tether{guard: exec.Command(cmd.Path, "-I", "-S", "-c", guardSource)}
	t.guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var err error
	t.lifeline, err = t.guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := t.guard.Start(); err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: t.guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		t.cut()
		return nil, err
	}
	t.child = cmd.Process
	return t, nil
}

// cut kills the group. Its number cannot have been reused: the guard is reaped last.
func (t *tether) cut() {
	t.once.Do(func() {
		_ = syscall.Kill(-t.guard.Process.Pid, syscall.SIGKILL)
		if t.child != nil {
			_ = t.child.Kill() // a script may have left the group
		}
		_ = t.guard.Wait()
	})
}
