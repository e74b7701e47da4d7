// Package tinymodels has transformers write small models with random weights, shaped
// as published ones are, for tests.
package tinymodels

import (
	_ "embed"
	"os/exec"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/testing/testenv"
)

// Native lists a model of each kind that swarm's own engine runs. All but smollm2 have a chat template.
// The short ones have their kinds of layer in another order than any published model.
var Native = []string{"smollm2", "tinyllama", "llama3.2", "qwen2.5", "qwen3", "smollm3", "gemma3", "mistral", "mistral-nemo", "gemma3-short", "smollm3-short"}

// Foreign lists causal models that need PyTorch.
var Foreign = []string{"gpt2", "phi", "lfm2", "olmo2"}

//go:embed testdata/make.py
var script string

// Make returns a folder that holds a folder for each name. Their tokenizers learn from text.
func Make(tb testing.TB, text string, names ...string) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("starts Python")
	}
	dir := tb.TempDir()
	cmd := exec.CommandContext(tb.Context(), testenv.Python(tb), append([]string{"-c", script, dir}, names...)...)
	cmd.Stdin = strings.NewReader(text)
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("making checkpoints: %v\n%s", err, out)
	}
	return dir
}
