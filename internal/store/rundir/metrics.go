package rundir

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/watch/status"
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
	EvalRMSE      *float64 `json:"eval_rmse,omitempty"`

	EvalMetrics map[string]float64 `json:"eval_metrics,omitempty"` // a script's own
}

// AddTo enters the step, and its evaluation if it has one, in a trace.
func (l Line) AddTo(t *status.Trace) {
	t.AddStep(l.Step, l.Loss, status.Elapsed{Seconds: l.Seconds, Samples: l.Samples})
	if l.EvalLoss != nil {
		t.AddEvaluation(status.Evaluation{Step: l.Step, Loss: *l.EvalLoss, Accuracy: l.EvalAccuracy, RMSE: l.EvalRMSE, Metrics: l.EvalMetrics, Elapsed: t.Elapsed})
	}
}

const (
	// maxLine is over twice the longest line that is written.
	maxLine = 4 << 10

	// maxWaiting bounds the lines that are kept for a full disk to take later.
	maxWaiting = 16 << 20
)

// A Survey is what a reading of metrics.jsonl found up to some step.
type Survey struct {
	Lost int64 // steps whose lines are damaged or missing

	step  int64
	size  int64 // up to the end of the last line that stays
	clean bool  // Those bytes are whole lines and nothing else.
}

// Size returns the bytes at the start of the file that hold the lines which were found.
func (s Survey) Size() int64 { return s.size }

// ReadMetrics hands use each sound line up to step, and changes nothing.
func (d *Dir) ReadMetrics(step int64, use func(Line)) (Survey, error) {
	return d.scanMetrics(step, func(line Line, _ []byte) { use(line) })
}

func (d *Dir) scanMetrics(step int64, use func(Line, []byte)) (Survey, error) {
	file, err := os.Open(d.Path(Metrics))
	if errors.Is(err, fs.ErrNotExist) {
		return Survey{Lost: step, step: step, clean: true}, nil
	} else if err != nil {
		return Survey{}, err
	}
	defer file.Close()
	return scan(file, step, use)
}

// A record is a line that could be decoded.
type record struct {
	Line
	text []byte // without its line end
	end  int64  // in the file
}

// scan gives use the lines up to step, in rising order. Damage can also turn a step
// into another number, so a line that leaps ahead stays only if the next is beyond it.
func scan(r io.Reader, step int64, use func(Line, []byte)) (Survey, error) {
	s := Survey{Lost: step, step: step}
	var last, keptBytes, offset int64
	var pending *record
	decide := func(next *record) {
		if p := pending; p != nil && p.Step > last && p.Step <= step && (p.Step == last+1 || next == nil || next.Step > p.Step || next.Step <= last) {
			use(p.Line, p.text)
			last, s.size, s.Lost = p.Step, p.end, s.Lost-1
			keptBytes += int64(len(p.text)) + 1
		}
		pending = next
	}

	pieces, whole := bufio.NewScanner(r), true
	pieces.Split(splitLines)
	for last < step && pieces.Scan() {
		offset += int64(len(pieces.Bytes()))
		decoder, next := json.NewDecoder(bytes.NewReader(pieces.Bytes())), &record{end: offset}
		decoder.DisallowUnknownFields()
		if decoder.Decode(&next.Line) == nil {
			next.text = bytes.Clone(pieces.Bytes()[:decoder.InputOffset()])
			whole = whole && string(pieces.Bytes()[len(next.text):]) == "\n"
			decide(next)
		}
	}
	decide(nil)
	s.clean = whole && keptBytes == s.size
	return s, pieces.Err()
}

// splitLines ends a piece after a line end, or before a brace that opens the next
// line, so that a damaged line end costs nothing.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	for i, b := range data {
		switch {
		case b == '\n':
			return i + 1, data[:i+1], nil
		case b == '{' && i > 0 && !bytes.HasSuffix(data[:i], []byte(`"eval_metrics":`)) || i == maxLine:
			return i, data[:i], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// A MetricsWriter appends to metrics.jsonl. Lines that cannot be written wait for a
// later call.
type MetricsWriter struct {
	dir     *Dir
	survey  Survey
	file    *os.File // It is nil until the file has been cut back.
	size    int64    // of the whole lines in the file
	waiting []byte
}

// WriteMetrics returns a writer that goes on from the lines that a survey kept. Its
// first write drops all others, so that steps which are redone appear once.
func (d *Dir) WriteMetrics(after Survey) *MetricsWriter { return &MetricsWriter{dir: d, survey: after} }

func (m *MetricsWriter) open() (err error) {
	if m.file != nil {
		return nil
	}
	path := m.dir.Path(Metrics)
	m.size = m.survey.size
	if !m.survey.clean {
		m.size = 0
		err = atomicfile.Write(path, 0o644, func(w io.Writer) error {
			_, err := m.dir.scanMetrics(m.survey.step, func(_ Line, text []byte) {
				_, _ = w.Write(append(text, '\n')) // The writer keeps its first error for the flush.
				m.size += int64(len(text)) + 1
			})
			return err
		})
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if err := file.Truncate(m.size); err != nil {
		return errors.Join(err, file.Close())
	}
	m.file = file
	return nil
}

// Append writes a line.
func (m *MetricsWriter) Append(line Line) error {
	text, err := json.Marshal(line)
	if err != nil {
		return err
	}
	if len(m.waiting) < maxWaiting {
		m.waiting = append(append(m.waiting, text...), '\n')
	}
	return m.flush()
}

func (m *MetricsWriter) flush() error {
	if err := m.open(); err != nil {
		return err
	}
	if _, err := m.file.WriteAt(m.waiting, m.size); err != nil {
		return errors.Join(err, m.file.Truncate(m.size))
	}
	m.size += int64(len(m.waiting))
	m.waiting = m.waiting[:0]
	return nil
}

// Written returns the writer's file, for reading, and the bytes of its whole lines. The file is
// nil until the first write, and for a nil writer.
func (m *MetricsWriter) Written() (io.ReaderAt, int64) {
	if m == nil || m.file == nil {
		return nil, 0
	}
	return m.file, m.size
}

// Sync makes the lines so far durable.
func (m *MetricsWriter) Sync() error {
	if err := m.flush(); err != nil {
		return err
	}
	return m.file.Sync()
}

// Close closes the file.
func (m *MetricsWriter) Close() error {
	if m.file == nil {
		return nil
	}
	return m.file.Close()
}
