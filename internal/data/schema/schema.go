// Package schema turns the columns of a table into a model's inputs.
//
// A [Profile] of each column, over all rows, decides its [Kind]. A [Fitter] then learns from the
// training rows what each column needs, such as its categories. The result is a [Schema], which
// is saved with the model, so that an [Encoder] treats any later row alike.
package schema

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A Kind is how a column is read.
type Kind string

// The kinds of column.
const (
	Number   Kind = "number"   // One input.
	Boolean  Kind = "boolean"  // One input, 1 or 0.
	Category Kind = "category" // An input for each category, of which at most one is 1.
	Date     Kind = "date"     // Inputs for the day, and for where it falls in the year, the week and the day.
	Ignored  Kind = "ignore"
	Label    Kind = "label"
)

// A Schema has all the columns of the table that a model was trained on, in their order.
type Schema []Column

// A Column is part of a model's config.json, so its JSON never changes its meaning.
type Column struct {
	Name string `json:"name,omitempty"` // It is "" if the table has no header.
	Kind Kind   `json:"kind"`

	// Fill stands in for a missing number, boolean or date. It is the training rows' mean.
	// With FlagsMissing, one more input is 1 where the value is missing.
	Fill         float64 `json:"fill,omitempty"`
	FlagsMissing bool    `json:"flags_missing,omitempty"`

	Unit string `json:"unit,omitempty"` // It may follow a number, as "kg" does.

	// Categories are spelt as categoryKey gives them. A missing cell is the category "".
	Categories []string `json:"categories,omitempty"`

	DayFirst bool `json:"day_first,omitempty"` // 01/02/2024 is in February.
	HasTime  bool `json:"has_time,omitempty"`
}

// IsInput reports whether the model sees the column.
func (c Column) IsInput() bool { return c.Kind != Ignored && c.Kind != Label }

// An Input is one of the numbers that a row becomes.
type Input struct {
	Name string

	// Bounded inputs lie within -1 and 1. Dividing a rare category's by its small deviation would
	// let it outweigh all others.
	Bounded bool
}

var (
	dateParts = []string{"year sine", "year cosine", "week sine", "week cosine", "weekend"}
	timeParts = []string{"day sine", "day cosine"}
)

// Inputs lists those of all columns, in order.
func (s Schema) Inputs() (inputs []Input) {
	for _, c := range s {
		addEach := func(separator string, parts ...string) {
			for _, part := range parts {
				inputs = append(inputs, Input{c.Name + separator + part, true})
			}
		}
		switch {
		case c.Kind == Category:
			addEach("=", c.Categories...)
		case c.IsInput():
			inputs = append(inputs, Input{Name: c.Name})
		}
		if c.Kind == Date {
			addEach(": ", dateParts...)
		}
		if c.Kind == Date && c.HasTime {
			addEach(": ", timeParts...)
		}
		if c.FlagsMissing {
			addEach(": ", "missing")
		}
	}
	return inputs
}

// Validate checks a schema from a file against its model's number of inputs.
func (s Schema) Validate(inputs int) error {
	for i, c := range s {
		switch c.Kind {
		case Number, Boolean, Date:
			if math.Abs(c.Fill) <= math.MaxFloat32 {
				continue
			}
		case Category, Ignored, Label:
			if !c.FlagsMissing {
				continue
			}
		}
		return fmt.Errorf("%s, of the kind %.20q, is damaged or needs a newer swarm", s.Title(i), c.Kind)
	}
	if !slices.ContainsFunc(s, func(c Column) bool { return c.Kind == Label }) {
		return errors.New("none of its columns is the label")
	}
	if n := len(s.Inputs()); n != inputs {
		return fmt.Errorf("its columns give %d inputs, and the model takes %d", n, inputs)
	}
	return nil
}

// Title names a column in a message.
func (s Schema) Title(i int) string {
	if s[i].Name == "" {
		return "column " + strconv.Itoa(i+1)
	}
	return fmt.Sprintf("column %.40q", s[i].Name)
}
