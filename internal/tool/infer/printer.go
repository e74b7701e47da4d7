package infer

import (
	"cmp"
	"errors"
	"io"
	"strings"
	"unicode"
)

var errStopped = errors.New("the text has reached its end")

// A printer writes text as it comes, up to the first stop.
type printer struct {
	w        io.Writer
	stop     string // "" for none
	terminal bool

	held    string // what may turn out to be the start of stop
	midLine bool
}

// print returns errStopped once the text holds stop.
func (p *printer) print(text string) error {
	text = p.held + text
	if before, _, found := strings.Cut(text, p.stop); found && p.stop != "" {
		p.held = ""
		return cmp.Or(p.write(before), errStopped)
	}
	safe := max(len(text)-len(p.stop), 0)
	for !strings.HasPrefix(p.stop, text[safe:]) {
		safe++
	}
	p.held = text[safe:]
	return p.write(text[:safe])
}

// finish writes what was held back, and ends the line.
func (p *printer) finish() error {
	if err := p.write(p.held); err != nil || !p.midLine {
		return err
	}
	return p.write("\n")
}

func (p *printer) write(text string) error {
	if p.terminal {
		text = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) && r != '\n' && r != '\t' {
				return -1
			}
			return r
		}, text)
	}
	if text == "" {
		return nil
	}
	p.midLine = !strings.HasSuffix(text, "\n")
	_, err := io.WriteString(p.w, text)
	return err
}
