package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/job"
)

func TestDoctorOnAnEmptyRoot(t *testing.T) {
	stdout, stderr, exit := commandLine(t, "doctor", "--json", "--root", t.TempDir(), "--model", "mlp")
	var report map[string]any
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || exit != 0 {
		t.Fatalf("exit %d, %v: %s", exit, err, stderr)
	}
	for _, key := range []string{"profile", "batch_size", "accumulation_steps", "cores", "memory_bytes", "name", "hardware_id", "gpus", "model"} {
		if report[key] == nil {
			t.Errorf("no %s in %s", key, stdout)
		}
	}
}

func TestProfileIsItsOwnBaseline(t *testing.T) {
	model, _ := zeroModel(t, job.Options{Model: "llama-tiny", Context: 4}, "a.txt", strings.Repeat("text ", 20))
	baseline, svg := filepath.Join(t.TempDir(), "before.json"), filepath.Join(t.TempDir(), "roofline.svg")
	args := []string{"profile", "--model", model, "--generate", "--time", "1ms", "--tokens", "2"}
	stdout, stderr, exit := commandLine(t, append(args, "--json")...)
	if err := os.WriteFile(baseline, []byte(stdout), 0o644); err != nil || exit != 0 {
		t.Fatalf("exit %d, %v: %s", exit, err, stderr)
	}
	stdout, stderr, exit = commandLine(t, append(args, "--baseline", baseline, "--svg", svg)...)
	picture, err := os.ReadFile(svg)
	if exit != 0 || err != nil || !strings.Contains(stdout, "Grade: ") || !strings.Contains(string(picture), "decode FFN projections") {
		t.Errorf("exit %d, %v: %s%s", exit, err, stdout, stderr)
	}
}

func TestWrongUsage(t *testing.T) {
	for line, want := range map[string]string{
		"doctor --root no-such-folder":          "not a folder",
		"doctor --speed NaN":                    "above 0",
		"doctor --gpu-wait -1s":                 "up to 5s",
		"local --max-memory 0":                  "--max-memory is 0",
		"help coordinatr":                       "Did you mean",
		"completion tcsh":                       "tcsh",
		"doctor --model torch":                  "give a preset",
		"profile --model nonsense":              "llama-tiny",
		"profile --model mlp --generate":        "classifier",
		"profile --engine native --device cuda": "--engine torch",
		"profile --generate --engine torch":     "native engine",
		"profile --threads -1":                  "1 to 1024",
		"profile --time 0s":                     "above 0",
	} {
		if _, stderr, exit := commandLine(t, strings.Fields(line)...); exit != exitUsage || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d: %s", line, exit, stderr)
		}
	}
}
