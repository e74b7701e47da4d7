package dataset

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/cells"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/schema"
)

// hasLabel reports whether a row is to be learnt from or scored.
func (r *columnReader) hasLabel(row []string) bool {
	return r.o.Unlabelled || !cells.IsMissing(row[r.label])
}

func (r *columnReader) profile() error {
	for _, files := range [][]*sheetFile{r.train, r.held} {
		profiles := make([]schema.Profile, len(r.schema))
		for _, f := range files {
			f.profiles = profiles
			err := f.each(r.meter, func(row sheetRow, matched []string) error {
				if slices.ContainsFunc(row.cells, f.holdsRows) {
					f.swallowing.add(row.line)
				}
				if !r.hasLabel(matched) {
					return nil
				}
				for i, text := range matched {
					profiles[i].Add(text, row.line, &f.Notation)
				}
				f.countLabel(matched[r.label], row.line)
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// countLabel stops at more spellings than there may be classes, and counts the rest under "".
func (f *sheetFile) countLabel(text string, line int) {
	if f.labels[text] == nil && len(f.labels) > records.MaxClasses {
		text = ""
	}
	if f.labels[text] == nil {
		f.labels[strings.Clone(text)] = &labelUse{line: line}
	}
	f.labels[text].rows++
}

// decide gives each column its kind, and settles the task.
func (r *columnReader) decide() error {
	first := r.train[0]
	r.reasons = make([]string, len(r.schema))
	for i, c := range r.schema {
		if i != r.label {
			decision := first.profiles[i].Decide(c.Name, r.choices[i], i == 0, first.header != nil)
			r.schema[i], r.reasons[i] = decision.Column, decision.Why
		}
	}
	label := &first.profiles[r.label]
	r.regress = r.o.Task == Regress || r.o.Task != Classify && label.IsQuantity(r.schema[r.label].Name)
	if r.regress {
		r.schema[r.label].Unit = label.Unit()
	}
	r.d.Warnings = append(r.d.Warnings, schema.Slips(r.schema, first.profiles, r.choices, r.regress)...)
	return nil
}

func (r *columnReader) checkInputs() error {
	for _, f := range slices.Concat(r.train, r.held) {
		for i, c := range r.schema {
			if c.IsInput() && f.places[i] < 0 {
				return fmt.Errorf("%s: it has no %s, which is one of the model's inputs; its columns are %s", f.path, r.schema.Title(i), listSome(f.header))
			}
		}
	}
	return nil
}

// findClasses gives each spelling of a label its class, and counts the training files' rows in each.
func (r *columnReader) findClasses() error {
	if !r.regress && !r.o.Unlabelled {
		// Classes are numbered as they come, and so a new model's are looked up again once they are sorted.
		err := r.lookUpClasses()
		if err == nil && !r.classes.hasModel {
			r.classes.sortClasses()
			err = r.lookUpClasses()
		}
		if err != nil {
			return err
		}
	}
	r.counts = make([]int64, max(1, len(r.classes.classes)))
	for _, f := range r.train {
		for _, use := range f.labels {
			r.counts[use.class] += use.rows
		}
	}
	switch {
	case slices.Max(r.counts) == 0:
		return fmt.Errorf("%s: the label, %s, is empty in every row; name another with --label", r.o.Path, r.schema.Title(r.label))
	case len(r.classes.classes) == 1 && !r.o.Whole && r.counts[0] > 1:
		return errOneClass(r.o.Path, r.classes.classes)
	}
	return nil
}

func (r *columnReader) lookUpClasses() error {
	for _, f := range slices.Concat(r.train, r.held) {
		if len(f.labels) > records.MaxClasses {
			return fmt.Errorf("%s: %w", f.path, errManyClasses)
		}
		for _, text := range slices.SortedFunc(maps.Keys(f.labels), func(a, b string) int { return f.labels[a].line - f.labels[b].line }) {
			use := f.labels[text]
			name, err := text, error(nil)
			if use.rows == 1 || cells.IsNumber(text) { // Among numbers, a word that comes once is a slip.
				name, err = f.className(text, f.places[r.label])
			}
			if err == nil {
				use.class, err = r.classes.class(name)
			}
			if err != nil {
				return fmt.Errorf("%s, line %d: %w", f.path, use.line, err)
			}
		}
	}
	return nil
}
