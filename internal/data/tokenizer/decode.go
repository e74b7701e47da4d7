package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// setDecoder turns t.pieces from the vocabulary's tokens into their text.
func (t *Tokenizer) setDecoder(decoder *stage, preTokenizers []stage) error {
	steps := decoder.steps()
	if decoder == nil { // undo what the pre-tokenizer did
		for _, s := range preTokenizers {
			if s.Type == "ByteLevel" || s.Type == "Metaspace" {
				steps = append(steps, s)
			}
		}
	}
	fused := false
	for _, s := range steps {
		var change func(string) string
		switch {
		case s.Type == "ByteLevel":
			change = func(token string) string { plain, _ := unspell(token); return plain }
		case s.Type == "ByteFallback":
			change = fallbackByte
		case s.Type == "Replace" && s.Pattern.String != "":
			change = strings.NewReplacer(s.Pattern.String, s.Content).Replace
		case s.Type == "Metaspace" && s.Replacement != "":
			change, t.stripSpace = strings.NewReplacer(s.Replacement, " ").Replace, s.scheme() != "never"
		case s.Type == "Fuse":
			fused = true
			continue
		case s.Type == "Strip" && fused && s.Content == " " && s.Start <= 1 && s.Stop == 0:
			t.stripSpace = s.Start == 1
			continue
		default:
			return unsupported("the decoder", s.Type)
		}
		for id, token := range t.pieces {
			t.pieces[id] = change(token)
		}
	}
	return nil
}

// fallbackByte turns "<0x0A>" into that byte.
func fallbackByte(token string) string {
	if len(token) == len("<0x0A>") && strings.HasPrefix(token, "<0x") && strings.HasSuffix(token, ">") {
		if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
			return string([]byte{byte(b)})
		}
	}
	return token
}

// Decode returns the text of ids, special tokens included.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	s := t.NewStream(nil)
	for _, id := range ids {
		text.WriteString(s.Next(id))
	}
	return text.String() + s.Flush()
}

// A Stream decodes ids one at a time. Its text is always UTF-8: stray bytes
// become U+FFFD, and an id beyond the vocabulary gives nothing.
type Stream struct {
	t       *Tokenizer
	started bool
	partial string // the first bytes of a character
}

// NewStream returns a decoder for the ids that follow prompt, which may be empty.
func (t *Tokenizer) NewStream(prompt []int32) *Stream {
	s := &Stream{t: t}
	for _, id := range prompt {
		if !t.IsSpecial(id) {
			s.Next(id)
		}
	}
	return s
}

// Next returns the text that id completes.
func (s *Stream) Next(id int32) string {
	if id < 0 || int(id) >= len(s.t.pieces) {
		return ""
	}
	text := s.partial + s.t.pieces[id]
	if !s.started && s.t.stripSpace {
		text = strings.TrimPrefix(text, " ")
	}
	whole := 0
	for whole < len(text) && utf8.FullRuneInString(text[whole:]) {
		_, size := utf8.DecodeRuneInString(text[whole:])
		whole += size
	}
	s.started, s.partial = true, text[whole:]
	return strings.ToValidUTF8(text[:whole], "\uFFFD")
}

// Flush returns what is left of an unfinished character.
func (s *Stream) Flush() string {
	rest := strings.ToValidUTF8(s.partial, "\uFFFD")
	s.partial = ""
	return rest
}
