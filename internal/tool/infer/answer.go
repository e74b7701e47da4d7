package infer

import (
	"errors"
	"regexp"
	"strings"
)

// Models such as Qwen3 begin an answer with their reasoning, in a block that is
// empty when they have none.
const emptyThought = "<think></think>"

var leadingEmptyThought = regexp.MustCompile(`^\s*<think>\s*</think>\s*`)

// An answerPrinter prints an assistant's turn, less an empty block of reasoning.
type answerPrinter struct {
	printer
	all   strings.Builder
	begun bool // The text is past where such a block could be.
}

func (p *answerPrinter) print(text string) error {
	p.all.WriteString(text)
	switch {
	case p.begun:
		return p.printer.print(text)
	case strings.HasPrefix(emptyThought, strings.Join(strings.Fields(p.all.String()), "")):
		return nil
	}
	return p.begin()
}

func (p *answerPrinter) begin() error {
	p.begun = true
	return p.printer.print(leadingEmptyThought.ReplaceAllString(p.all.String(), ""))
}

// finish ends the line. An end of turn that was begun and not completed is left out.
func (p *answerPrinter) finish() error {
	if !p.begun {
		if err := p.begin(); err != nil && !errors.Is(err, errStopped) {
			return err
		}
	}
	if len(p.held) > 1 { // One character alone is as likely the answer's own.
		text := strings.TrimSuffix(p.all.String(), p.held)
		p.all.Reset()
		p.all.WriteString(text)
		p.held = ""
	}
	return p.printer.finish()
}

// words returns the turn as the model wrote it, up to its end.
func (p *answerPrinter) words() string {
	if p.stop == "" {
		return p.all.String()
	}
	words, _, _ := strings.Cut(p.all.String(), p.stop)
	return words
}
