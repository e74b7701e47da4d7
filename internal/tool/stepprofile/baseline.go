package stepprofile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/swarm/swarm/internal/compute/roofline"
)

const (
	maxBaselineBytes = 16 << 20 // ollama's output holds the whole answer

	// Speeds, a second.
	slowestBaseline = 1e-9
	fastestBaseline = 1e15
)

// A Baseline is a speed to be graded against. Its JSON names are a Report's,
// and a PyTorch script need print only samples_per_second.
type Baseline struct {
	Version    int     `json:"version"`
	Parameters int64   `json:"parameters"`
	Context    int     `json:"context"`
	Samples    float64 `json:"samples_per_second"`
	Prefill    float64 `json:"prefill_tokens_per_second"`
	Decode     float64 `json:"decode_tokens_per_second"`

	source string
}

// A Comparison is a Report's speed beside a Baseline's: samples a second for
// training, and decoded tokens a second for generation.
type Comparison struct {
	Source  string  `json:"source"`
	Speed   float64 `json:"speed"` // the baseline's
	Speedup float64 `json:"speedup"`
	Grade   string  `json:"grade"`

	PrefillSpeedup float64 `json:"prefill_speedup,omitempty"`
	PrefillGrade   string  `json:"prefill_grade,omitempty"`
}

// ReadBaseline reads a file, or takes path itself as the figure if it is one.
func ReadBaseline(path string) (*Baseline, error) {
	text := path
	if _, err := strconv.ParseFloat(path, 64); err != nil {
		f, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("reading --baseline: %w", err)
		}
		defer f.Close()
		data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxBaselineBytes+1))
		if err != nil {
			return nil, fmt.Errorf("reading --baseline: %w", err)
		}
		if len(data) > maxBaselineBytes {
			return nil, fmt.Errorf("--baseline %s is over the limit of %d MiB; keep only its lines of speeds", path, maxBaselineBytes>>20)
		}
		text = string(data)
	}
	b, err := parseBaseline(text)
	if err != nil {
		return nil, fmt.Errorf("--baseline %s %w", path, err)
	}
	b.source = path
	return b, nil
}

// parseBaseline takes the last speeds in text, which may be a whole log.
func parseBaseline(text string) (*Baseline, error) {
	b := new(Baseline)
	if figure, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
		b.Samples, b.Decode = figure, figure
	} else if json.Unmarshal([]byte(text), b) != nil {
		for line := range strings.Lines(text) {
			b.readLine(line)
		}
	}
	if b.Version > reportVersion {
		return nil, fmt.Errorf("is a profile of version %d, and this swarm reads up to %d; upgrade it", b.Version, reportVersion)
	}
	for _, speed := range []*float64{&b.Samples, &b.Prefill, &b.Decode} {
		if !(*speed >= slowestBaseline && *speed <= fastestBaseline) {
			*speed = 0
		}
	}
	if b.Samples == 0 && b.Decode == 0 {
		return nil, errors.New("holds no speed above 0; give an earlier --json, JSON with samples_per_second, " +
			"a bare figure, or what 'ollama run --verbose' prints on standard error")
	}
	return b, nil
}

func (b *Baseline) readLine(line string) {
	if strings.HasPrefix(line, "{") {
		_ = json.Unmarshal([]byte(line), b) // a log has other lines too
		return
	}
	// "prompt eval rate:     127.3 tokens/s", perhaps after a spinner's escapes
	label, rest, _ := strings.Cut(line, "eval rate:")
	figure, _, _ := strings.Cut(rest, "tokens/s")
	switch rate, err := strconv.ParseFloat(strings.TrimSpace(figure), 64); {
	case err != nil:
	case strings.HasSuffix(label, "prompt "):
		b.Prefill = rate
	default:
		b.Decode = rate
	}
}

// suits refuses a baseline of the other mode before any time is spent.
func (b *Baseline) suits(generate bool) error {
	switch {
	case b == nil:
		return nil
	case generate && b.Decode == 0:
		return fmt.Errorf("--baseline %s is a training speed; leave out --generate", b.source)
	case !generate && b.Samples == 0:
		return fmt.Errorf("--baseline %s is a generation speed; add --generate", b.source)
	}
	return nil
}

func (b *Baseline) grade(r *Report) {
	if b == nil {
		return
	}
	c := &Comparison{Source: b.source, Speed: b.Samples}
	speed := r.SamplesPerSecond
	if r.Mode == generation {
		c.Speed, speed = b.Decode, r.DecodeTokensPerSecond
		if b.Prefill > 0 {
			c.PrefillSpeedup = r.PrefillTokensPerSecond / b.Prefill
			c.PrefillGrade = roofline.Grade(c.PrefillSpeedup)
		}
	}
	c.Speedup = speed / c.Speed
	c.Grade, r.Comparison = roofline.Grade(c.Speedup), c
	if b.Parameters > 0 && b.Parameters != r.Parameters || b.Context > 0 && b.Context != r.Context {
		r.Notes = append(r.Notes, "the baseline is of another model or context, so the grade compares unlike work")
	}
}
