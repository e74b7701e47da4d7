package dataset

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/tokenizer"
)

// A textSplit is what the checks before training need to know of a language model's data.
type textSplit struct {
	train, held part
	tokenizer   *tokenizer.Tokenizer
	spansFiles  bool // The held-out part is the last tenth of several files.
}

// Preview returns the first training sample on one line, as the model sees it, with [[ and ]]
// around what is scored. It is "" for a table, and for text that does not come in rows.
func (d *Data) Preview() (string, error) {
	if d.texts == nil || d.texts.train.Rows == 0 {
		return "", nil
	}
	var s engine.Sample
	record, err := d.Train.Append(nil, 0)
	if err == nil {
		err = d.Format.Decode(&s, record)
	}
	if err != nil {
		return "", err
	}
	isScored := func(i int) bool { return i > 0 && (s.Scored == nil || s.Scored[i]) }
	var stretches []string
	var stretch strings.Builder
	stream := d.texts.tokenizer.NewStream(nil)
	for i, id := range s.Tokens {
		stretch.WriteString(stream.Next(id))
		if i+1 < len(s.Tokens) && isScored(i+1) == isScored(i) {
			continue
		}
		text := oneLine(stretch.String())
		if isScored(i) {
			text = "[[" + text + "]]"
		}
		stretches = append(stretches, text)
		stretch.Reset()
	}
	const most = 9
	if len(stretches) > most {
		stretches = append(stretches[:most-1], " ...")
	}
	return strings.Join(stretches, ""), nil
}

// oneLine writes line ends and other control characters as escapes, and drops the middle of a long text.
func oneLine(text string) string {
	const ends = 150
	if runes := []rune(text); len(runes) > 3*ends {
		text = fmt.Sprintf("%s ... (%d characters) ... %s", string(runes[:ends]), len(runes)-2*ends, string(runes[len(runes)-ends:]))
	}
	var line strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return line.String()
}
