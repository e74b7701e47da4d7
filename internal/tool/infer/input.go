package infer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxInputBytes bounds a prompt or a message. The longest context holds about half a megabyte.
const maxInputBytes = 4 << 20

var errLongInput = fmt.Errorf("a prompt or a message on standard input is over the limit of %d MiB", maxInputBytes>>20)

// quotes open and close a message of several lines.
const quotes = `"""`

// ReadPrompt returns all of r, less the line end that echo and editors add.
func ReadPrompt(ctx context.Context, r io.Reader) (string, error) {
	return interruptible(ctx, func() (string, error) {
		data, err := io.ReadAll(io.LimitReader(r, maxInputBytes+1))
		if len(data) > maxInputBytes {
			return "", errLongInput
		}
		text, _ := strings.CutPrefix(string(data), "\uFEFF")
		if line, ok := strings.CutSuffix(text, "\n"); ok {
			text = strings.TrimSuffix(line, "\r")
		}
		return text, err
	})
}

// interruptible returns as soon as ctx ends. A read of standard input cannot be
// cancelled, so it is then left to end with the process.
func interruptible(ctx context.Context, read func() (string, error)) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		text, err := read()
		done <- result{text, err}
	}()
	select {
	case r := <-done:
		return r.text, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// A messageReader reads a user's messages: a line each, or several lines between quotes.
type messageReader struct {
	lines *bufio.Scanner
	cues  io.Writer // or nil
}

func newMessageReader(r io.Reader, cues io.Writer) messageReader {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxInputBytes)
	return messageReader{lines, cues}
}

func (r messageReader) cue(text string) {
	if r.cues != nil {
		fmt.Fprint(r.cues, text)
	}
}

// next returns io.EOF after the last message.
func (r messageReader) next() (string, error) {
	line, err := r.line("\n>>> ")
	line, quoted := strings.CutPrefix(line, quotes)
	if !quoted {
		return line, err
	}
	var message strings.Builder
	for {
		last, closed := strings.CutSuffix(line, quotes)
		message.WriteString(last + "\n")
		switch {
		case message.Len() > maxInputBytes:
			return "", errLongInput
		case closed || errors.Is(err, io.EOF):
			return strings.Trim(message.String(), "\n"), nil
		case err != nil:
			return "", err
		}
		line, err = r.line("... ")
	}
}

func (r messageReader) line(cue string) (string, error) {
	r.cue(cue)
	if r.lines.Scan() {
		return r.lines.Text(), nil
	}
	r.cue("\n")
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return "", errLongInput
	}
	return "", cmp.Or(r.lines.Err(), io.EOF)
}
