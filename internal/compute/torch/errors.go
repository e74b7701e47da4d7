package torch

import (
	"errors"
	"fmt"

	"github.com/swarm/swarm/internal/watch/status"
)

// ErrExited is in the error of every call that finds the child dead, or leaves
// it so. After any other error the engine takes further tasks.
var ErrExited = errors.New("the Python process has exited")

// A ScriptError is a failure in the user's code.
type ScriptError struct {
	// Traceback is what Python would print, less swarm's own frames. For a
	// script that breaks the interface without raising, it is one sentence.
	Traceback string
}

func (e *ScriptError) Error() string { return "the script failed:\n" + e.Traceback }

// explain turns the child's report of an exception into the caller's error.
func (e *bridge) explain(err error) error {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		return err
	}
	switch text := status.PrintableLines(f.Text); {
	case f.Refusal:
		err = errors.New(text)
	case e.options.Script != "":
		err = &ScriptError{Traceback: text}
	default:
		err = fmt.Errorf("PyTorch failed: %s", text)
	}
	if f.Fatal {
		e.child.stop(0)
		return fmt.Errorf("%w, because its device stopped working: %w", ErrExited, err)
	}
	return err
}
