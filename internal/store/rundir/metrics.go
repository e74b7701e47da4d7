package rundir

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
)

// A Line of metrics.jsonl is one step.
type Line struct {
	Step          int64    `json:"step"`
	Loss          float64  `json:"loss"`
	Samples       int64    `json:"samples"`
	Seconds       float64  `json:"seconds"`
	LearningRate  float64  `json:"learning_rate"`
	GradientBytes int64    `json:"gradient_bytes"` // of the committed gradients
	DeltaBytes    int64    `json:"delta_bytes"`    // of the delta, which is sent to each worker
	EvalLoss      *float64 `json:"eval_loss,omitempty"`
	EvalAccuracy  *float64 `json:"eval_accuracy,omitempty"`
}

// Metrics appends to metrics.jsonl.
type Metrics struct {
	file    *os.File
	size    int64  // of the whole lines in the file
	waiting []byte // lines that a full disk refused
}

// maxWaiting bounds the lines that are kept for a disk to take later.
const maxWaiting = 16 << 20

// OpenMetrics cuts the file back to step, so that steps which are redone appear
// once, and hands each line that stays to replay.
func (d *Dir) OpenMetrics(step int64, replay func(Line)) (*Metrics, error) {
	file, err := os.OpenFile(d.Path(metricsName), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	m := &Metrics{file: file}
	for lines := bufio.NewReader(file); ; {
		var line Line
		text, err := lines.ReadSlice('\n')
		if err != nil || json.Unmarshal(text, &line) != nil || line.Step > step {
			break
		}
		m.size += int64(len(text))
		replay(line)
	}
	if err := file.Truncate(m.size); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return m, nil
}

// Append writes a line. If that fails, it is tried again with the next.
func (m *Metrics) Append(line Line) error {
	text, err := json.Marshal(line)
	if err != nil {
		return err
	}
	if len(m.waiting) < maxWaiting {
		m.waiting = append(append(m.waiting, text...), '\n')
	}
	if _, err := m.file.WriteAt(m.waiting, m.size); err != nil {
		return errors.Join(err, m.file.Truncate(m.size))
	}
	m.size += int64(len(m.waiting))
	m.waiting = m.waiting[:0]
	return nil
}

// Sync makes the lines so far durable. It may be called from any goroutine.
func (m *Metrics) Sync() error { return m.file.Sync() }

// Close closes the file.
func (m *Metrics) Close() error { return m.file.Close() }
