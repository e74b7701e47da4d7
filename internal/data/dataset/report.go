package dataset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/jsonrow"
)

// A report counts what was guessed about the rows of a corpus, and what was left out of them.
type report struct {
	rows, blankAnswers int64

	guesses   rowCounts
	leftOut   rowCounts // Whole rows, by reason.
	unused    rowCounts // Keys that swarm does not read.
	unprinted rowCounts // Parts of chats that the template does not print.
}

func (r *report) add(row jsonrow.Row) {
	r.rows++
	r.guesses.addEach(row.Guesses)
	r.unused.addEach(row.Unused)
	isBlank := func(m chat.Message) bool {
		return m.Role == chat.Assistant && !m.Unscored && m.ToolCalls == nil && strings.TrimSpace(m.Content) == ""
	}
	switch {
	case row.Kind == jsonrow.LeftOut:
		r.leftOut.add(row.Text, 1)
	case row.Kind == jsonrow.Completion && strings.TrimSpace(row.Text) == "" || slices.ContainsFunc(row.Chat.Messages, isBlank):
		r.blankAnswers++
	}
}

func (r *report) sentences() (notes, warnings []string) {
	for _, guess := range r.guesses.names {
		notes = append(notes, fmt.Sprintf("in %d of %d rows, %s", r.guesses.counts[guess], r.rows, guess))
	}
	for _, reason := range r.leftOut.names {
		notes = append(notes, fmt.Sprintf("%d of %d rows left out: %s", r.leftOut.counts[reason], r.rows, reason))
	}
	if r.unused.names != nil {
		notes = append(notes, "fields that are not read: "+r.unused.list(func(key string) string { return strconv.Quote(clip(key)) }))
	}
	if r.unprinted.names != nil {
		warnings = append(warnings, "left out, since the model's chat template does not print them: "+r.unprinted.list(func(name string) string { return fmt.Sprintf("%.60s", name) }))
	}
	if r.blankAnswers > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %d rows have an empty answer, which teaches the model to say nothing; fill them in, or remove them", r.blankAnswers, r.rows))
	}
	return notes, warnings
}

// maxCounted bounds the names in a count, which a file chooses.
const maxCounted = 24

// rowCounts counts rows by name, in the order in which the names first came.
type rowCounts struct {
	names  []string
	counts map[string]int64
	more   bool // Some names came after the list was full.
}

func (t *rowCounts) add(name string, rows int64) {
	if t.counts == nil {
		t.counts = map[string]int64{}
	}
	name = name[:min(len(name), 256)]
	switch _, known := t.counts[name]; {
	case known:
	case len(t.names) == maxCounted:
		t.more = true
		return
	default:
		t.names = append(t.names, name)
	}
	t.counts[name] += rows
}

func (t *rowCounts) addEach(names []string) {
	for _, name := range names {
		t.add(name, 1)
	}
}

func (t *rowCounts) list(show func(name string) string) string {
	var items []string
	for _, name := range t.names {
		items = append(items, fmt.Sprintf("%s (%s)", show(name), counted(t.counts[name], "row")))
	}
	if t.more {
		items = append(items, "and more")
	}
	return strings.Join(items, ", ")
}
