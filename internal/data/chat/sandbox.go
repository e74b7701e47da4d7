package chat

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// A sandbox renders chats in a second process of this executable, which ends
// when the template passes a limit. A template is a downloaded program, the
// Jinja library cannot interrupt one, and Go cannot recover from an overflowing
// stack or a failed allocation.
//
// The process reads a [program] and then requests, and writes a reply to each.
type sandbox struct {
	process  *exec.Cmd
	requests *gob.Encoder
	replies  *gob.Decoder
	stderr   strings.Builder
	failure  error // why the process is gone
}

type reply struct{ Text, Error string }

func startSandbox(p *program) (*sandbox, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &sandbox{process: exec.Command(self, sandboxArgument)}
	s.process.Stderr = &s.stderr
	in, err := s.process.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := s.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := s.process.Start(); err != nil {
		return nil, err
	}
	s.requests, s.replies = gob.NewEncoder(in), gob.NewDecoder(out)
	if s.requests.Encode(p) != nil {
		return nil, s.fail()
	}
	return s, nil
}

func (s *sandbox) render(q request) (string, error) {
	var r reply
	switch {
	case s.failure != nil:
		return "", s.failure
	case s.requests.Encode(q) != nil || s.replies.Decode(&r) != nil:
		return "", s.fail()
	case r.Error != "":
		return "", errors.New(r.Error)
	}
	return r.Text, nil
}

// fail finds out from its last words why the process has ended.
func (s *sandbox) fail() error {
	s.close()
	var cause string
	switch said := s.stderr.String(); {
	case strings.Contains(said, outOfStack):
		cause = fmt.Sprintf("nests or recurses deeper than %d MiB of stack allow", maxStackBytes>>20)
	case strings.Contains(said, outOfMemory):
		cause = fmt.Sprintf("needs more than %d MiB of memory", maxHeapBytes>>20)
	case strings.Contains(said, outOfTime):
		cause = fmt.Sprintf("runs for more than %v", maxTime)
	default:
		cause = fmt.Sprintf("ended its process (%v)", s.process.ProcessState)
	}
	s.failure = fmt.Errorf("the model's chat template %s; %s", cause, remedy)
	return s.failure
}

func (s *sandbox) close() {
	_ = s.process.Process.Kill() // it holds nothing, and may be gone already
	_ = s.process.Wait()
}
