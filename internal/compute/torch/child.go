package torch

import (
	"bufio"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
)

//go:embed swarm_child/*.py
var sources embed.FS

// defaultEnvironment yields to the user's own.
var defaultEnvironment = []string{
	"PYTHONHASHSEED=0", // a vocabulary made from a set is the same on every worker
	"PYTHONIOENCODING=utf-8:backslashreplace",
	// glibc would hand activations back after each pass, and fault them in again for the next.
	"MALLOC_MMAP_THRESHOLD_=33554432",
	"MALLOC_TRIM_THRESHOLD_=268435456",
	"PYTORCH_ENABLE_MPS_FALLBACK=1", // what Metal lacks runs on the CPU
}

// A child is a Python process, and the control channel to it.
type child struct {
	python   string
	requests io.WriteCloser
	replies  *bufio.Scanner
	output   *output
	tether   *tether

	exited chan struct{}    // closed once it, and all that it started, are gone
	ending *os.ProcessState // set before that
}

func startChild(python string, env []string, inherited []*os.File, log zerolog.Logger) (*child, error) {
	python, err := thisSystem.findPython(python)
	if err != nil {
		return nil, err
	}
	c := &child{python: python, output: &output{log: log}, exited: make(chan struct{})}

	loader := fmt.Sprintf("import sys; exec(sys.stdin.buffer.read(%d))  # swarm's torch engine", len(source("bootstrap.py")))
	cmd := exec.Command(python, "-u", "-c", loader)
	cmd.Env = slices.Concat(defaultEnvironment, os.Environ(), env) // the last of a name wins
	cmd.ExtraFiles = inherited
	cmd.Stderr = c.output
	cmd.WaitDelay = time.Second // a script's own subprocesses may hold its output open
	c.requests, err = cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.replies = bufio.NewScanner(replies)
	c.replies.Buffer(nil, maxReply)

	c.tether, err = startTethered(cmd)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w: %s", python, err, installPython)
	}
	go func() {
		_ = cmd.Wait() // ProcessState says the same
		c.tether.cut()
		c.output.flush()
		c.ending = cmd.ProcessState
		close(c.exited)
	}()
	return c, nil
}

func source(name string) []byte {
	text, _ := sources.ReadFile("swarm_child/" + name) // embedded
	return text
}

// greet gives the child its source, and waits until it owns its standard output.
func (c *child) greet() error {
	files, _ := sources.ReadDir("swarm_child") // embedded
	texts := make(map[string]string, len(files))
	for _, file := range files {
		texts[file.Name()] = string(source(file.Name()))
	}
	if _, err := c.requests.Write(source("bootstrap.py")); err != nil {
		return c.lost()
	}
	if err := json.NewEncoder(c.requests).Encode(texts); err != nil {
		return c.lost()
	}
	for c.replies.Scan() {
		// A wrapper script or a sitecustomize.py may have printed first.
		before, ready := strings.CutSuffix(c.replies.Text(), greeting)
		fmt.Fprintln(c.output, before)
		if ready {
			return nil
		}
	}
	return c.lost()
}

// call sends a request and decodes its reply into result. The error is a
// *failure or holds ErrExited.
func (c *child) call(op string, body any, payload []byte, result any) error {
	line, err := json.Marshal(request{Op: op, Body: body, Payload: len(payload)})
	if err != nil {
		return err
	}
	if _, err := c.requests.Write(append(line, '\n')); err != nil {
		return c.lost()
	}
	if len(payload) > 0 {
		if _, err := c.requests.Write(payload); err != nil {
			return c.lost()
		}
	}
	if !c.replies.Scan() {
		return c.lost()
	}
	var r reply
	if err = json.Unmarshal(c.replies.Bytes(), &r); err == nil {
		if r.Failure != nil {
			return r.Failure
		}
		err = json.Unmarshal(r.Body, result)
	}
	if err != nil {
		c.stop(0)
		return fmt.Errorf("%w: it was ended for a garbled reply: %w", ErrExited, err)
	}
	return nil
}

// lost describes the end of a child whose channel has broken.
func (c *child) lost() error {
	c.stop(exitGrace)
	if last := c.output.recent(); last != "" {
		return fmt.Errorf("%w (%v); its last output:\n%s", ErrExited, c.ending, last)
	}
	return fmt.Errorf("%w (%v)", ErrExited, c.ending)
}

// exitGrace is time enough for a script's atexit handlers.
const exitGrace = 3 * time.Second

// stop hangs up, kills the child if it is still there after grace, and waits for it.
func (c *child) stop(grace time.Duration) {
	c.requests.Close()
	defer time.AfterFunc(grace, c.kill).Stop()
	<-c.exited
}

// kill may be called at any time, from any goroutine.
func (c *child) kill() { c.tether.cut() }
