// Package fingerprint tells whether two workers' scripts train the same thing.
package fingerprint

// A Script is what a worker has measured of its script. It travels in the
// handshake, and is kept in checkpoints.
type Script struct {
	// Classes is how many classes the model chooses among, or 0 if it is no classifier.
	Classes int `json:"classes,omitempty"`
}

// Compare says how other differs from s. A difference means that the two must not
// train together. A doubt means that they may differ in a way that was not measured.
// Each is "" or a clause such as "its training samples differ".
func (s *Script) Compare(other *Script) (difference, doubt string) {
	if s.Classes != other.Classes {
		return "its model has another number of classes", ""
	}
	return "", ""
}
