// Package score judges a classifier or a regression beside the best guess that ignores the inputs.
package score

import (
	"fmt"
	"math"
	"slices"

	"github.com/swarm/swarm/engine"
)

// A Baseline sums up the labels of some rows. The guess is their commonest class, or their mean.
type Baseline struct {
	Classes []string // It is nil for a regression.
	Counts  []int64  // These are the rows of each class.
	Rows    int64
	Noun    string // It is what messages call a row: "row" or "picture".

	first, sum, squares float64 // The sums are about the first label, which keeps them exact for large values.
}

// NewBaseline takes nil for a regression.
func NewBaseline(classes []string) *Baseline {
	return &Baseline{Noun: "row", Classes: classes, Counts: make([]int64, len(classes))}
}

// Add counts a row.
func (b *Baseline) Add(s *engine.Sample) {
	if b.Rows == 0 {
		b.first = float64(s.Target)
	}
	b.Rows++
	if b.Classes != nil {
		b.Counts[s.Label]++
	}
	offset := float64(s.Target) - b.first
	b.sum += offset
	b.squares += float64(offset * offset) // The conversion stops a fused multiply-add, so that all machines agree.
}

// Mean returns that of a regression's labels.
func (b *Baseline) Mean() float64 { return b.first + b.sum/float64(b.Rows) }

// RMSE returns the error of always answering the mean, which is the labels' standard deviation.
func (b *Baseline) RMSE() float64 {
	mean := b.sum / float64(b.Rows)
	return math.Sqrt(max(0, b.squares/float64(b.Rows)-float64(mean*mean)))
}

// Accuracy returns that of always answering the commonest class.
func (b *Baseline) Accuracy() float64 { return float64(slices.Max(b.Counts)) / float64(b.Rows) }

func (b *Baseline) commonest() string {
	return fmt.Sprintf("%.40q", b.Classes[slices.Index(b.Counts, slices.Max(b.Counts))])
}

// DoubtAccuracy returns a clause that says so if an accuracy is within a standard error of the baseline's, or below it.
func (b *Baseline) DoubtAccuracy(accuracy float64) string {
	base := b.Accuracy()
	if accuracy > base+math.Sqrt(base*(1-base)/float64(b.Rows)) || base == 1 && accuracy == 1 {
		return ""
	}
	verb := "is"
	if accuracy > base {
		verb = "may be"
	}
	return fmt.Sprintf("its accuracy of %.1f%% %s no better than guessing among %d classes, since always answering %s gets %.1f%% on the same %d %ss; check the label and the inputs",
		100*accuracy, verb, len(b.Classes), b.commonest(), 100*base, b.Rows, b.Noun)
}

// DoubtRMSE returns a clause that says so if an error is within 2% of the baseline's, or above it.
func (b *Baseline) DoubtRMSE(rmse float64) string {
	if rmse < 0.98*b.RMSE() || b.RMSE() == 0 {
		return ""
	}
	return fmt.Sprintf("its error of %s is no better than guessing, since always answering the mean errs by %s on the same %d rows; check the label and the inputs",
		Amount(rmse), Amount(b.RMSE()), b.Rows)
}

// Amount writes a quantity with four figures, and a large one in full.
func Amount(x float64) string {
	if math.Abs(x) >= 1000 && math.Abs(x) < 1e15 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.4g", x)
}
