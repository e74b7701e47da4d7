package main

import (
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
	"github.com/swarm/swarm/internal/job"
)

func TestTokenize(t *testing.T) {
	dir := t.TempDir()
	if err := tokenizertest.New(t).Save(dir); err != nil {
		t.Fatal(err)
	}
	run, _ := zeroModel(t, job.Options{Model: "llama-tiny", Context: 4}, "a.txt", strings.Repeat("text ", 20))
	for _, c := range []struct {
		model, input, want string
		status             int
	}{
		{dir, "ab c\r\n</s>", "256 32 99 13 10 258\n", 0},
		{run, "ab", "97 98\n", 0},
		{dir, "", "\n", 0},
		{dir, "a\n\xff", "swarm: tokenizing standard input: line 2 is not UTF-8", exitFailure},
		{"", "a", "swarm: --model is needed", exitUsage},
	} {
		var out strings.Builder
		root := rootCommand()
		root.SetArgs([]string{"tokenize", "--model", c.model})
		root.SetIn(strings.NewReader(c.input))
		root.SetOut(&out)
		root.SetErr(&out)
		if status := execute(t.Context(), root); status != c.status || !strings.HasPrefix(out.String(), c.want) {
			t.Errorf("%q gives status %d and %q", c.input, status, out.String())
		}
	}
}
