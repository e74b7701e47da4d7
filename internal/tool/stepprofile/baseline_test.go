package stepprofile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const ollamaOutput = "Once upon a time.\r\n\r\n\x1b[?25htotal duration:       2.5s\r\nprompt eval count:    26 token(s)\r\n" +
	"prompt eval rate:     200.50 tokens/s\r\neval count:           90 token(s)\r\neval duration:        2.25s\r\neval rate:            40.00 tokens/s\r\n"

func TestBaselineFormats(t *testing.T) {
	for text, want := range map[string]Baseline{
		ollamaOutput: {Prefill: 200.5, Decode: 40},
		" 123.4\n":   {Samples: 123.4, Decode: 123.4},
		"a warning\n{not JSON\n" + `{"parameters": 7, "seconds_per_step": 0.26, "samples_per_second": 123}` + "\n": {Parameters: 7, Samples: 123},
	} {
		if got, err := parseBaseline(text); err != nil || *got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "hello", "0", "-3", "NaN", "Inf", "1e-320", "{}", `{"samples_per_second": "fast"}`, "prompt eval rate: 5 tokens/s"} {
		if _, err := parseBaseline(text); err == nil || !strings.Contains(err.Error(), "no speed") {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, err := parseBaseline(`{"version": 2, "samples_per_second": 1}`); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later version: got %v", err)
	}
}

// Windows PowerShell's > writes UTF-16.
func TestBaselineWithAByteOrderMark(t *testing.T) {
	const text = `{"samples_per_second": 123}` + "\r\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, content := range []string{utf16, "\ufeff" + text} {
		path := filepath.Join(t.TempDir(), "before.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if b, err := ReadBaseline(path); err != nil || b.Samples != 123 {
			t.Errorf("%q: got %+v, %v", content, b, err)
		}
	}
}

func TestVersion1ProfileIsABaseline(t *testing.T) {
	b, err := ReadBaseline("testdata/profile-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	r := &Report{Mode: training, SamplesPerSecond: 1.6 * b.Samples, Parameters: b.Parameters, Context: b.Context}
	if b.grade(r); r.Comparison.Grade != "A" || len(r.Notes) != 0 {
		t.Errorf("got %+v, %q", r.Comparison, r.Notes)
	}
	r.Parameters++
	if b.grade(r); len(r.Notes) != 1 {
		t.Error("a baseline of another model gets no note")
	}
	if err := b.suits(true); err == nil || b.suits(false) != nil {
		t.Errorf("a training speed should suit only training: %v", err)
	}
}

func TestGenerationIsGradedOnDecode(t *testing.T) {
	b, err := parseBaseline(ollamaOutput)
	if err != nil {
		t.Fatal(err)
	}
	r := &Report{Mode: generation, PrefillTokensPerSecond: 401, DecodeTokensPerSecond: 30}
	if b.grade(r); *r.Comparison != (Comparison{Speed: 40, Speedup: 0.75, Grade: "C", PrefillSpeedup: 2, PrefillGrade: "A+"}) {
		t.Errorf("got %+v", r.Comparison)
	}
	if err := b.suits(false); err == nil || !strings.Contains(err.Error(), "add --generate") {
		t.Errorf("got %v", err)
	}
}

func FuzzBaseline(f *testing.F) {
	f.Add(ollamaOutput)
	f.Add(`{"samples_per_second": 1e-9}`)
	f.Fuzz(func(t *testing.T, text string) {
		b, err := parseBaseline(text)
		for _, mode := range []string{training, generation} {
			if err != nil || b.suits(mode == generation) != nil {
				continue
			}
			r := &Report{Mode: mode, SamplesPerSecond: 1e9, PrefillTokensPerSecond: 1e9, DecodeTokensPerSecond: 1e9}
			b.grade(r)
			if _, err := json.Marshal(r); err != nil || r.Comparison.Speedup <= 0 {
				t.Fatalf("%+v: %v", r.Comparison, err)
			}
		}
	})
}
