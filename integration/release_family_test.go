package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

// SmolLM3 has Llama's tensors, so nothing but the handshake keeps a release's worker from computing it as a Llama.
func TestReleaseWorkerIsRefusedANewFamily(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		config := tempFileWith(t, "config.json", `{"model_type": "smollm3", "vocab_size": 256, "hidden_size": 16, "intermediate_size": 16,
			"num_hidden_layers": 4, "num_attention_heads": 2, "num_key_value_heads": 2}`)
		r := now.coordinator(t, t.TempDir(), "--model", filepath.Dir(config), "--data", demoText(t), "--context", "16", "--steps", "2", "--eval-samples", "4")
		if w := old.start(t, r.workerArgs("old")...); w.exitCode() == 0 || !strings.Contains(w.output.String(), "upgrade swarm there") {
			t.Error("the release's worker was not refused")
		}
		now.start(t, r.workerArgs("new")...).succeeds()
		r.succeeds()
	})
}
