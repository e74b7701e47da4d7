// Package metrics carries an engine's own measures of held-out samples, from its worker to the run.
package metrics

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/watch/status"
)

// Limits on the metrics of one evaluation.
const (
	maxMetrics   = 16
	maxNameBytes = 64
)

var name = regexp.MustCompile(`^[\pL\pN_./@%() -]+$`)

// Sums are metrics by name.
type Sums map[string]engine.Metric

// Validate checks sums against the limits.
func (s Sums) Validate() error {
	if len(s) > maxMetrics {
		return fmt.Errorf("there are %d metrics, and the limit is %d", len(s), maxMetrics)
	}
	for n, m := range s {
		if len(n) > maxNameBytes || !name.MatchString(n) {
			return fmt.Errorf("a metric is named %.70q; a name has up to %d letters, digits, spaces and _-./@%%()", n, maxNameBytes)
		}
		if !status.Finite(m.Sum) || m.Samples < 1 || m.Samples > handshake.MaxLease {
			return fmt.Errorf("the metric %s has a sum of %v over %d samples", n, m.Sum, m.Samples)
		}
	}
	return nil
}

// Encode returns valid sums as they are sent. None take no bytes.
func (s Sums) Encode() []byte {
	if len(s) == 0 {
		return nil
	}
	return handshake.Encode(s)
}

// Decode reads and checks what Encode wrote.
func Decode(data []byte) (s Sums, err error) {
	if len(data) == 0 {
		return nil, nil
	}
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("its metrics cannot be read: %w", err)
	}
	return s, s.Validate()
}

// Add adds other's sums. Names past the limit are left out.
func (s *Sums) Add(other Sums) {
	for _, n := range slices.Sorted(maps.Keys(other)) {
		if *s == nil {
			*s = make(Sums)
		}
		if m, known := (*s)[n]; known || len(*s) < maxMetrics {
			(*s)[n] = engine.Metric{Sum: m.Sum + other[n].Sum, Samples: m.Samples + other[n].Samples}
		}
	}
}

// Means returns each metric's mean over its samples, or nil if there are none.
func (s Sums) Means() map[string]float64 {
	if len(s) == 0 {
		return nil
	}
	means := make(map[string]float64, len(s))
	for n, m := range s {
		means[n] = m.Sum / float64(m.Samples)
	}
	return means
}
