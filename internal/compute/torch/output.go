package torch

import (
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/watch/status"
)

const (
	maxOutputLine = 4096 // bytes; a longer line is logged in parts
	recentLines   = 20
)

// An output logs what the child prints, line by line, and remembers the last
// lines, which explain a crash.
type output struct {
	log zerolog.Logger

	mu       sync.Mutex
	line     []byte
	returned bool // the last byte was a carriage return
	last     []string
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, b := range p {
		switch b {
		case '\n':
			o.endLine()
		case '\r':
		default:
			if o.returned { // a progress bar redraws itself; only its last state is logged
				o.line = o.line[:0]
			}
			o.line = append(o.line, b)
			if len(o.line) == maxOutputLine {
				o.endLine()
			}
		}
		o.returned = b == '\r'
	}
	return len(p), nil
}

func (o *output) endLine() {
	if len(o.line) == 0 {
		return
	}
	line := status.PrintableLines(string(o.line))
	o.line = o.line[:0]
	// These are the user's own words, so no log level hides them.
	o.log.Log().Str(zerolog.LevelFieldName, zerolog.LevelInfoValue).Str("from", "python").Msg(line)
	o.last = append(o.last[max(0, len(o.last)+1-recentLines):], line)
}

// flush logs a last line that has no end.
func (o *output) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endLine()
}

func (o *output) recent() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Join(o.last, "\n")
}
