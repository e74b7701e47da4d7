package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/job"
)

func planJSON(t *testing.T, args ...string) (report map[string]any) {
	t.Helper()
	stdout, stderr, exit := commandLine(t, append([]string{"plan", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || exit != 0 {
		t.Fatalf("exit %d, %v: %s", exit, err, stderr)
	}
	return report
}

func TestPlanAsJSON(t *testing.T) {
	t.Setenv("SWARM_HTTP", "127.0.0.1:1") // It is for other commands, and gives way to --profiles.
	report := planJSON(t, "--demo", "--steps", "50", "--profiles", "2xrpi4,laptop", "--link", "20mbit")
	for _, key := range strings.Fields(`model trained_parameters fits seconds start_seconds train_seconds eval_seconds steps samples rounds
		evaluations epochs ends_by recipe limit alone upgrades workers coordinator measured assumed left_out`) {
		if report[key] == nil {
			t.Errorf("no %s in %v", key, report)
		}
	}
	if report := planJSON(t, "--profiles", "rpi3:memory=1MiB"); report["fits"] != false || report["seconds"] != nil {
		t.Errorf("a job that does not fit gave %v", report)
	}
}

func TestPlanOfAnAdapterCountsOnlyItsWeights(t *testing.T) {
	model, data := zeroModel(t, job.Options{Model: "llama-tiny", Context: 4}, "a.txt", strings.Repeat("text ", 20))
	whole := planJSON(t, "--model", model, "--data", data, "--profiles", "rpi4")
	adapter := planJSON(t, "--model", model, "--data", data, "--profiles", "this:cores=1", "--lora-rank", "1")
	memory := adapter["workers"].([]any)[0].(map[string]any)["memory"].(map[string]any)
	if adapter["trained_parameters"].(float64) >= whole["trained_parameters"].(float64)/10 || memory["mapped_bytes"].(float64) == 0 {
		t.Errorf("the adapter's plan is %v", adapter)
	}
}

func TestPlanRefusesWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"--profiles toaster":                 "--profiles: no profile",
		"--profiles 500xrpi4,500xrpi3":       "up to 512",
		"--link 20":                          "--link: ",
		"--profiles rpi4 --http 127.0.0.1:1": "give one of them",
		"--global-batch 16777217":            "16777216",
		"--model nonsense":                   "llama-tiny",
		"--min-workers 0":                    "--min-workers is 0",
		"--steps 5 --duration 1m":            "--duration",
	} {
		if _, stderr, exit := commandLine(t, strings.Fields("plan "+args)...); exit != exitUsage || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d: %s", args, exit, stderr)
		}
	}
}
