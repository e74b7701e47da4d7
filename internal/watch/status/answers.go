package status

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// leastNoise is the share of a loss by which another must differ to count, however much data both have.
const leastNoise = 0.02

// Noise returns that share for a mean over so many scored tokens or samples. It is about two
// standard errors, if a sample's loss varies by as much as its mean.
func Noise(terms float64) float64 { return max(leastNoise, 2/math.Sqrt(max(terms, 1))) }

// ClearlyWorse reports whether e's loss is above that of best by more than noise. A classifier
// that has only grown surer of itself, and is right as often, is no worse.
func (e Evaluation) ClearlyWorse(best Evaluation) bool {
	asAccurate := e.Accuracy != nil && best.Accuracy != nil && *e.Accuracy >= *best.Accuracy
	return above(e.Loss, best.Loss, best.Noise) && !asAccurate
}

func above(loss, other, noise float64) bool {
	return loss > other+max(noise, leastNoise)*math.Abs(other)
}

// Answers are what a person asks of a run first, in plain words. [Limit] says what would make it faster.
type Answers struct {
	Learning Answer `json:"learning"`
	End      Answer `json:"end"`
	Fleet    string `json:"fleet,omitempty"` // what the other machines add, and why any stands by
}

// An Answer is a word or two, and the facts behind it.
type Answer struct {
	Short string `json:"short"`
	Text  string `json:"text"`
	Tone  string `json:"tone,omitempty"` // good, warn or bad
}

// Answers judges the run.
func (r *Run) Answers() Answers { return Answers{r.learning(), r.end(), r.fleet()} }

func (r *Run) learning() Answer {
	last, evaluated := r.LastEvaluation()
	switch {
	case len(r.Warnings) > 0 && r.State.Final():
		return Answer{"With a warning", sentence(strings.Join(r.Warnings, "; and ")), "warn"}
	case !evaluated:
		return r.learningByTrainingLoss()
	case r.Best != nil && last.ClearlyWorse(*r.Best):
		return Answer{"Not any more", fmt.Sprintf("Its loss on data that it has not trained on has risen from %s at step %d to %s. The weights of step %[2]d are kept as the best.",
			lossText(r.Best.Loss), r.Best.Step, lossText(last.Loss)), "warn"}
	}

	from, when := *cmp.Or(r.First, &r.Evaluations[0]), "before training"
	if r.First == nil {
		when = fmt.Sprintf("at step %d", from.Step)
	}
	text := fmt.Sprintf("Its loss on data that it has not trained on was %s %s, and is %s at step %d.", lossText(from.Loss), when, lossText(last.Loss), last.Step)
	if last.Accuracy != nil {
		text += fmt.Sprintf(" It gets %.1f%% of that data right.", 100**last.Accuracy)
	}
	switch {
	case from.Step == last.Step:
		return r.learningByTrainingLoss()
	case !above(from.Loss, last.Loss, leastNoise):
		return Answer{pick(r.State.Final(), "Hardly", "Not yet"), text, "warn"}
	}
	return Answer{"Yes", text, "good"}
}

// learningByTrainingLoss compares the curve's first tenth with its last.
func (r *Run) learningByTrainingLoss() Answer {
	const leastPoints = 10
	if len(r.Curve) < leastPoints {
		return Answer{Short: "Too soon to say", Text: "There have been too few steps to judge."}
	}
	n := len(r.Curve) / leastPoints
	var first, last float64
	for i := range n {
		first, last = first+r.Curve[i].Loss/float64(n), last+r.Curve[len(r.Curve)-1-i].Loss/float64(n)
	}
	text := fmt.Sprintf("Its training loss has gone from %s to %s. Only data that it has not trained on can confirm that.", lossText(first), lossText(last))
	if above(first, last, leastNoise) {
		return Answer{"It seems so", text, "good"}
	}
	return Answer{"Not yet", text, "warn"}
}

func (r *Run) end() Answer {
	took := fmt.Sprintf("%d steps in %s of training", r.Step, Span(r.TrainSeconds))
	switch r.State {
	case Finished:
		return Answer{"It has finished", "It took " + took + ".", "good"}
	case Stopped:
		return Answer{Short: "It was stopped", Text: "It had taken " + took + "."}
	case Failed:
		return Answer{"It has failed", sentence(r.Reason), "bad"}
	case Saving:
		return Answer{pick(r.Reason == "", "In a moment", "It cannot save"), sentence(cmp.Or(r.Reason, "training is over, and the model is being saved")), pick(r.Reason == "", "", "bad")}
	case Following:
		return Answer{Short: "Another trains it", Text: sentence(r.Reason)}
	}
	switch left := Span(r.SecondsLeft); {
	case r.State == Paused && r.SecondsLeft > 0:
		return Answer{"It is paused", fmt.Sprintf("Once resumed, it needs about %s.", left), "warn"}
	case r.State == Paused:
		return Answer{"It is paused", "It goes on when it is resumed.", "warn"}
	case r.State == Waiting:
		return Answer{"It is waiting", sentence(cmp.Or(r.Reason, "waiting for workers")), "warn"}
	case r.SecondsLeft > 0:
		return Answer{Short: "In about " + left, Text: "It has taken " + took + " so far."}
	}
	return Answer{Short: "Not known yet", Text: "Its pace is being measured."}
}

func (r *Run) fleet() string {
	var parts []string
	switch s := r.Speedup; {
	case s == nil:
	case s.Times >= 1.05:
		parts = append(parts, fmt.Sprintf("Together the machines are about %.1f times as quick as the fastest, %s, would be alone.", s.Times, s.Than))
	case s.Times >= 0.95:
		parts = append(parts, fmt.Sprintf("Together the machines are about as quick as the fastest, %s, would be alone.", s.Than))
	default:
		parts = append(parts, fmt.Sprintf("Together the machines take about %.1f times as long as the fastest, %s, would alone with no network to wait for.", 1/s.Times, s.Than))
	}
	const named = 3
	standing := 0
	for _, w := range r.Workers {
		if w.State == Standby {
			if standing < named {
				parts = append(parts, fmt.Sprintf("%s stands by: %s.", w.Name, w.Reason))
			}
			standing++
		}
	}
	if standing > named {
		parts = append(parts, fmt.Sprintf("So do %d more; their rows say why.", standing-named))
	}
	return strings.Join(parts, " ")
}

// Span writes some seconds for people, no more exactly than an estimate deserves.
func Span(seconds float64) string {
	d := time.Duration(min(seconds, 1e9) * float64(time.Second))
	switch {
	case d < 90*time.Second:
		return fmt.Sprintf("%d s", int(math.Ceil(seconds)))
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		d = d.Round(5 * time.Minute)
		return fmt.Sprintf("%d h %d min", int(d.Hours()), int(d.Minutes())%60)
	}
	return fmt.Sprintf("%.1f days", d.Hours()/24)
}

func lossText(loss float64) string { return fmt.Sprintf("%.4g", loss) }

func sentence(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	if s == "" {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(s[size:], ".") + "."
}

func pick(condition bool, ifSo, ifNot string) string {
	if condition {
		return ifSo
	}
	return ifNot
}
