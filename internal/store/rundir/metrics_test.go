package rundir

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"
)

func sampleMetrics(steps int64) (text []byte) {
	for step := range steps {
		line, _ := json.Marshal(Line{Step: step + 1, Loss: 1.5, Samples: 8, Seconds: 0.25})
		text = append(append(text, line...), '\n')
	}
	return text
}

func scanSteps(tb testing.TB, text []byte, upTo int64) (steps []int64, s Survey) {
	s, err := scan(bytes.NewReader(text), upTo, func(line Line, _ []byte) { steps = append(steps, line.Step) })
	if err != nil {
		tb.Fatal(err)
	}
	return steps, s
}

func TestAnyDamagedByteCostsAtMostItsLine(t *testing.T) {
	const steps = 13
	whole := sampleMetrics(steps + 2)
	for at := range whole {
		own := int64(bytes.Count(whole[:at], []byte("\n")) + 1)
		for _, b := range []byte("\x00\n{}\",:X019") {
			text := bytes.Clone(whole)
			text[at] = b
			got, survey := scanSteps(t, text, steps)
			for step := int64(1); step <= steps; step++ {
				if step != own && !slices.Contains(got, step) {
					t.Fatalf("%q at byte %d, in line %d, leaves the steps %v", b, at, own, got)
				}
			}
			if survey.Lost != steps-int64(len(got)) || !slices.IsSorted(got) {
				t.Fatalf("%q at byte %d: steps %v, and %d said to be lost", b, at, got, survey.Lost)
			}
		}
	}
}

func TestWriterGoesOnFromTheLinesThatStay(t *testing.T) {
	whole := sampleMetrics(5)
	for name, text := range map[string][]byte{
		"later steps":      whole,
		"a torn end":       append(sampleMetrics(3), `{"step":4,"lo`...),
		"no last line end": bytes.TrimSpace(sampleMetrics(3)),
		"Windows' ends":    bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n")),
		"a hole":           slices.Concat(sampleMetrics(1), make([]byte, 3*maxLine), whole[len(sampleMetrics(1)):]),
	} {
		d := &Dir{Root: t.TempDir()}
		if err := os.WriteFile(d.Path(Metrics), text, 0o644); err != nil {
			t.Fatal(err)
		}
		survey, err := d.ReadMetrics(3, func(Line) {})
		if err != nil {
			t.Fatal(err)
		}
		w := d.WriteMetrics(survey)
		err = errors.Join(w.Append(Line{Step: 4, Loss: 1.5, Samples: 8, Seconds: 0.25}), w.Close())
		if got, _ := os.ReadFile(d.Path(Metrics)); err != nil || !bytes.Equal(got, sampleMetrics(4)) {
			t.Errorf("%s: %v, and the file is:\n%s", name, err, got)
		}
	}
}

func FuzzMetrics(f *testing.F) {
	f.Add(sampleMetrics(4), int64(3))
	f.Fuzz(func(t *testing.T, text []byte, upTo int64) {
		steps, s := scanSteps(t, text, upTo)
		if s.size > int64(len(text)) || !slices.IsSorted(steps) || len(steps) > 0 && (steps[0] < 1 || steps[len(steps)-1] > upTo) {
			t.Errorf("steps %v up to %d, in %d of %d bytes", steps, upTo, s.size, len(text))
		}
	})
}
