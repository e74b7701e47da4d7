// Package fingerprint tells whether two workers' scripts train the same thing.
//
// The torch engine's child does the measuring, and decides how much of each figure
// may be rounding. This package only compares what both workers have measured.
package fingerprint

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Limits on a Script, which keep its JSON under 128 KiB.
const (
	maxProbes   = 32
	maxReadings = 32
	maxText     = 128 // bytes
	maxClasses  = 1 << 30
)

// A Script is what a worker has measured of its script. It travels in the
// handshake, and is kept in checkpoints.
type Script struct {
	// Classes is how many classes the model chooses among, or 0 if it is no classifier.
	Classes int `json:"classes,omitempty"`

	// Method numbers the way of measuring. Only scripts of one method can be compared.
	Method int `json:"method,omitempty"`

	// Source is a hash of the code, without its comments, layout and paths.
	Source string `json:"source,omitempty"`

	Probes []Probe `json:"probes,omitempty"`
}

// A Subject is what a probe looks at.
type Subject string

// The subjects.
const (
	TrainSamples Subject = "train"
	EvalSamples  Subject = "eval"
	Loss         Subject = "loss" // of fixed weights, so it covers the forward pass too
)

// differences puts the samples first, because other samples also give another loss.
var differences = []struct {
	subject Subject
	clause  string
}{
	{TrainSamples, "its training samples differ"},
	{EvalSamples, "its held-out samples differ"},
	{Loss, "its loss function or forward pass differs"},
}

// A Probe is a series of readings that comes out the same wherever the script
// behaves the same. A slower machine may end the series sooner.
type Probe struct {
	Subject Subject `json:"subject"`

	// Name holds all else that the readings depend on, such as a field of the samples,
	// or the libraries that drew random numbers. Only probes of one name are compared.
	Name string `json:"name"`

	Readings []Reading `json:"readings"`
}

// A Reading is a pair of figures, each of which another machine's arithmetic may move by Slack.
type Reading struct {
	Values [2]float64 `json:"values"`
	Slack  float64    `json:"slack"`
}

// Validate checks a Script that came from a peer or a file. Nil is valid.
func (s *Script) Validate() error {
	switch {
	case s == nil:
		return nil
	case s.Classes < 0 || s.Classes > maxClasses:
		return fmt.Errorf("the script's fingerprint has %d classes; the limit is %d", s.Classes, maxClasses)
	case len(s.Source) > maxText:
		return fmt.Errorf("the script's fingerprint has a hash of %d bytes; the limit is %d", len(s.Source), maxText)
	case len(s.Probes) > maxProbes:
		return fmt.Errorf("the script's fingerprint has %d probes; the limit is %d", len(s.Probes), maxProbes)
	}
	for _, p := range s.Probes {
		switch {
		case len(p.Subject)+len(p.Name) > maxText:
			return fmt.Errorf("the script's fingerprint names a probe in %d bytes; the limit is %d", len(p.Subject)+len(p.Name), maxText)
		case len(p.Readings) > maxReadings:
			return fmt.Errorf("the script's fingerprint has a probe of %d readings; the limit is %d", len(p.Readings), maxReadings)
		case slices.ContainsFunc(p.Readings, Reading.invalid):
			return errors.New("the script's fingerprint has a reading that is not finite, or has negative slack")
		}
	}
	return nil
}

func (r Reading) invalid() bool {
	largest := max(math.Abs(r.Values[0]), math.Abs(r.Values[1]), r.Slack)
	return r.Slack < 0 || math.IsNaN(largest) || math.IsInf(largest, 0)
}

// Compare says how other differs from s. A difference means that the two must not
// train together. A doubt means that they may differ in a way that was not measured.
// Each is "" or a clause such as "its training samples differ", and holds no text of
// either script's. Either script may be nil or invalid.
func (s *Script) Compare(other *Script) (difference, doubt string) {
	switch {
	case s == nil || other == nil:
		return "", "its script could not be compared, for lack of a fingerprint"
	case s.Validate() != nil || other.Validate() != nil:
		return "its script's fingerprint is malformed", ""
	case s.Classes != other.Classes && s.Classes > 0 && other.Classes > 0: // 0 may also be a probe that failed
		return "its model has another number of classes", ""
	case s.Method != other.Method:
		return "", "its script was measured by another version of swarm, and could not be compared"
	}
	for _, d := range differences {
		for _, p := range s.Probes {
			if p.Subject == d.subject && slices.ContainsFunc(other.Probes, p.contradicts) {
				return d.clause, ""
			}
		}
	}
	if s.Source != other.Source {
		return "", "its script's code differs, though no difference showed in its samples or loss"
	}
	return "", ""
}

// contradicts reports whether q is the same probe as p, with another outcome.
func (p Probe) contradicts(q Probe) bool {
	if p.Subject != q.Subject || p.Name != q.Name {
		return false
	}
	for i := range min(len(p.Readings), len(q.Readings)) {
		a, b := p.Readings[i], q.Readings[i]
		if max(math.Abs(a.Values[0]-b.Values[0]), math.Abs(a.Values[1]-b.Values[1])) > max(a.Slack, b.Slack) {
			return true
		}
	}
	return false
}
