package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"
)

// EncodeReader works on a chunk at a time, and cuts where the ids stay the same.
const (
	chunkBytes = 256 << 10
	cutMargin  = 2 * maxTokenBytes // how far on each side a cut is checked
	cutTries   = 16                // per chunk
	maxUncut   = 4 << 20           // a longer stretch with no such place is cut anyway
)

// EncodeReader passes emit the ids that Encode gives for all of r's text, in
// constant memory. The slice is only valid during the call. Unless tokens are
// bytes, the text must be UTF-8.
func (t *Tokenizer) EncodeReader(r io.Reader, emit func(ids []int32) error) error {
	return t.encodeChunks(r, chunkBytes, emit)
}

func (t *Tokenizer) encodeChunks(r io.Reader, chunk int64, emit func(ids []int32) error) error {
	var pending bytes.Buffer
	var ids []int32
	for at, line := atStart, 1; ; {
		searched := pending.Len()
		_, err := io.CopyN(&pending, r, chunk)
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return err
		}
		text := pending.Bytes()
		if !atEnd && !t.IsBytes() {
			text = text[:t.findCut(text, searched-cutMargin)]
			if len(text) == 0 {
				continue
			}
		}
		if !t.IsBytes() && !utf8.Valid(text) {
			return notUTF8(text, line)
		}
		ids = t.appendIDs(ids[:0], string(text), at)
		if err := emit(ids); err != nil || atEnd {
			return err
		}
		at, line = carrying, line+bytes.Count(text, []byte{'\n'})
		pending.Next(len(text))
	}
}

// findCut returns the end of a word after from where text can be cut, or 0.
func (t *Tokenizer) findCut(text []byte, from int) int {
	tries := cutTries
	for at := len(text) - cutMargin; at > max(from, 0) && tries > 0; at-- {
		if !utf8.RuneStart(text[at]) {
			continue
		}
		before, _ := utf8.DecodeLastRune(text[:at])
		after, _ := utf8.DecodeRune(text[at:])
		if unicode.IsSpace(after) && !unicode.IsSpace(before) || unicode.IsLetter(before) && !unicode.IsLetter(after) {
			left, right := string(text[max(0, at-cutMargin):at]), string(text[at:at+cutMargin])
			if slices.Equal(t.Encode(left+right), t.appendIDs(t.Encode(left), right, carrying)) {
				return at
			}
			tries--
		}
	}
	if len(text) < maxUncut {
		return 0
	}
	_, size := utf8.DecodeLastRune(text)
	at := len(text) - size
	for at > len(text)-utf8.UTFMax && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}

func notUTF8(text []byte, line int) error {
	for each := range bytes.Lines(text) {
		if !utf8.Valid(each) {
			break
		}
		line++
	}
	return fmt.Errorf("line %d is not UTF-8; save the text as UTF-8", line)
}
