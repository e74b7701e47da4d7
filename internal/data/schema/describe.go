package schema

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/swarm/swarm/internal/data/cells"
)

// Describe returns a table of each column, how it was read, and the flag that changes that.
// reasons says, by column, why one is ignored or how the label is read.
func (s Schema) Describe(reasons []string, labelFlags string) string {
	const mostLines, leastRun, fewColumns = 100, 6, 20
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "  COLUMN\tREAD AS\tTO CHANGE THAT")
	hidden := 0
	for i, lines := 0, 0; i < len(s); i++ {
		name, reading := s.shown(i), s[i].reading(reasons[i])
		flag := "--columns " + s.argument(i, s[i].otherChoice())
		run := 1
		for i+run < len(s) && s[i].Kind == Number && s[i+run].reading("") == reading {
			run++
		}
		if run >= leastRun && len(s) > fewColumns {
			name = fmt.Sprintf("%s to %s (%d columns)", name, s.shown(i+run-1), run)
			i += run - 1
		}
		if s[i].Kind == Label {
			flag = labelFlags
		} else if lines >= mostLines && (s[i].IsInput() || lines >= 2*mostLines) {
			hidden++
			continue
		}
		lines++
		fmt.Fprintf(table, "  %s\t%s\t%s\n", name, reading, flag)
	}
	_ = table.Flush() // It writes to memory.
	if hidden > 0 {
		fmt.Fprintf(&text, "  and %d more lines; the model's config.json has all\n", hidden)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func (c Column) reading(reason string) string {
	switch {
	case c.Kind == Label:
		return "the label: " + reason
	case c.Kind == Ignored:
		return "not an input: " + reason
	case c.Kind == Category:
		return fmt.Sprintf("%d categories", len(c.Categories))
	case c.Kind == Boolean:
		return "true or false"
	case c.Kind == Date && c.HasTime:
		return "a date and time"
	case c.Unit != "":
		return fmt.Sprintf("a number, before %.12q", c.Unit)
	}
	return "a " + string(c.Kind)
}

func (c Column) otherChoice() string {
	if c.Kind == Number || c.Kind == Ignored {
		return "category"
	}
	return "ignore"
}

// shown returns a column's name, or its number from 1 if it has none.
func (s Schema) shown(i int) string {
	if s[i].Name == "" {
		return strconv.Itoa(i + 1)
	}
	return cells.Shown(s[i].Name, 30)
}

var plainName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\d][\pL\d_.-]{0,29}$`) })

// argument gives a column by its number where a shell or the flag would take its name apart.
func (s Schema) argument(i int, choice string) string {
	if plainName().MatchString(s[i].Name) {
		return s[i].Name + "=" + choice
	}
	return strconv.Itoa(i+1) + "=" + choice
}
