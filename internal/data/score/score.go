package score

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/cells"
)

// MaxMatrix is the most classes for which a whole confusion matrix is given.
const MaxMatrix = 16

// A Score sums up a model's answers.
type Score struct {
	*Baseline
	answers           map[[2]int]int64 // These count rows by their class, and the class that was predicted.
	squared, absolute float64          // These are the sums of a regression's errors.
}

// New takes nil for a regression.
func New(classes []string) *Score {
	return &Score{Baseline: NewBaseline(classes), answers: map[[2]int]int64{}}
}

// AddBatch takes, for each sample in turn, a score for each class or else an estimate.
func (s *Score) AddBatch(batch engine.Batch, outputs []float32) {
	n := max(1, len(s.Classes))
	for i := range batch {
		s.Add(&batch[i])
		row := outputs[i*n:][:n]
		if s.Classes != nil {
			s.answers[[2]int{int(batch[i].Label), max(0, slices.Index(row, slices.Max(row)))}]++
			continue
		}
		miss := float64(row[0]) - float64(batch[i].Target)
		s.squared += miss * miss
		s.absolute += math.Abs(miss)
	}
}

// ModelRMSE returns a regression's root mean square error, in the label's unit.
func (s *Score) ModelRMSE() float64 { return math.Sqrt(s.squared / float64(s.Rows)) }

// ModelAccuracy returns the share of rows that got their own class.
func (s *Score) ModelAccuracy() float64 {
	var right int64
	for class := range s.Classes {
		right += s.answers[[2]int{class, class}]
	}
	return float64(right) / float64(s.Rows)
}

// Recall returns, for each class that has rows, the share of them that got it.
func (s *Score) Recall() map[string]float64 {
	recall := map[string]float64{}
	for class, name := range s.Classes {
		if s.Counts[class] > 0 {
			recall[name] = float64(s.answers[[2]int{class, class}]) / float64(s.Counts[class])
		}
	}
	return recall
}

// Confusion has a row for each class, and a column for each prediction. It is nil past [MaxMatrix] classes.
func (s *Score) Confusion() (matrix [][]int64) {
	for class := 0; class < len(s.Classes) && len(s.Classes) <= MaxMatrix; class++ {
		matrix = append(matrix, make([]int64, len(s.Classes)))
		for predicted := range s.Classes {
			matrix[class][predicted] = s.answers[[2]int{class, predicted}]
		}
	}
	return matrix
}

// Doubt returns a clause if the model is no better than the baseline, or else "".
func (s *Score) Doubt() string {
	if s.Classes == nil {
		return s.DoubtRMSE(s.ModelRMSE())
	}
	return s.DoubtAccuracy(s.ModelAccuracy())
}

// String returns the result beside the baseline's, and how each class fared. It has no line end after it.
func (s *Score) String() string {
	if s.Classes == nil {
		return fmt.Sprintf("The error (RMSE) is %s, in the label's unit; always answering the mean, %s, errs by %s. The mean absolute error is %s.",
			Amount(s.ModelRMSE()), Amount(s.Mean()), Amount(s.RMSE()), Amount(s.absolute/float64(s.Rows)))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "The accuracy is %.1f%%; always answering %s gets %.1f%%.\n\n", 100*s.ModelAccuracy(), s.commonest(), 100*s.Accuracy())
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	if matrix := s.Confusion(); matrix != nil {
		s.writeMatrix(table, matrix)
	} else {
		s.writeList(table)
	}
	_ = table.Flush() // It writes to memory.
	return strings.TrimSuffix(text.String(), "\n")
}

// name returns a class's, as a terminal may show it.
func (s *Score) name(class int) string { return cells.Shown(s.Classes[class], 60) }

func (s *Score) recallText(class int) string {
	if s.Counts[class] == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(s.answers[[2]int{class, class}])/float64(s.Counts[class]))
}

// headings returns those of a matrix's rows and columns. Where the names are too wide for the
// columns, letters stand for them: many sets of names differ only in their ends.
func (s *Score) headings() (rows, columns []string) {
	const widest = 60
	for class := range s.Classes {
		rows = append(rows, s.name(class))
	}
	if utf8.RuneCountInString(strings.Join(rows, "")) <= widest {
		return rows, rows
	}
	for class, name := range rows {
		columns = append(columns, fmt.Sprintf("(%c)", 'a'+class))
		rows[class] = columns[class] + " " + name
	}
	return rows, columns
}

func (s *Score) writeMatrix(table *tabwriter.Writer, matrix [][]int64) {
	rows, columns := s.headings()
	fmt.Fprintf(table, "  CLASS\t%sS\tRECALL\tPREDICTED:\t%s", strings.ToUpper(s.Noun), strings.Join(columns, "\t"))
	for class, row := range matrix {
		fmt.Fprintf(table, "\n  %s\t%d\t%s\t", rows[class], s.Counts[class], s.recallText(class))
		for _, n := range row {
			fmt.Fprint(table, "\t", n)
		}
	}
	fmt.Fprintln(table)
}

// writeList gives each class's commonest mistake, in place of a matrix too wide to read.
func (s *Score) writeList(table *tabwriter.Writer) {
	const most = 100
	mistakes := map[int]string{}
	for _, pair := range slices.SortedFunc(maps.Keys(s.answers), func(a, b [2]int) int { return cmp.Or(cmp.Compare(s.answers[a], s.answers[b]), b[1]-a[1]) }) {
		if pair[0] != pair[1] {
			mistakes[pair[0]] = fmt.Sprintf("%s (%d)", s.name(pair[1]), s.answers[pair])
		}
	}
	fmt.Fprintf(table, "  CLASS\t%sS\tRECALL\tMOST OFTEN TAKEN FOR\n", strings.ToUpper(s.Noun))
	for class := range min(len(s.Classes), most) {
		fmt.Fprintf(table, "  %s\t%d\t%s\t%s\n", s.name(class), s.Counts[class], s.recallText(class), cmp.Or(mistakes[class], "-"))
	}
	if len(s.Classes) > most {
		fmt.Fprintf(table, "  and %d more, which swarm eval --json --by-class gives\n", len(s.Classes)-most)
	}
}
