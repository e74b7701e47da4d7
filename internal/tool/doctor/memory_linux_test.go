package doctor

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/swarm/swarm/internal/testing/testenv"
)

// BenchmarkWorkerMemory sets what the doctor predicts beside the peak resident
// size of a real worker, in the static build.
func BenchmarkWorkerMemory(b *testing.B) {
	swarm := filepath.Join(b.TempDir(), "swarm")
	build := exec.Command("go", "build", "-o", swarm, "../../../cmd/swarm")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output(b, build)

	for _, c := range []struct {
		name, model, job string
		data             func(testing.TB) string
	}{
		{"mlp", "--model mlp", "--steps 200", testenv.Fashion},
		{"llama-tiny", "--model llama-tiny", "--steps 60", testenv.Text},
		{"llama-small", "--model llama-small", "--steps 20", testenv.Text},
		{"llama-medium", "--model llama-medium", "--steps 4 --global-batch 2", testenv.Text},
		{"llama-57M", "--model llama-medium --width 768 --heads 12 --layers 8", "--steps 3 --global-batch 1", testenv.Text},
	} {
		for _, codec := range []string{"lowbit", "none"} {
			b.Run(c.name+"/"+codec, func(b *testing.B) {
				var r Report
				model := strings.Fields(c.model)
				if err := json.Unmarshal(output(b, exec.Command(swarm, append([]string{"doctor", "--json"}, model...)...)), &r); err != nil {
					b.Fatal(err)
				}
				flags := slices.Concat(model, strings.Fields(c.job), []string{"--data", c.data(b), "--compress", codec, "--eval-samples", "2"})
				for b.Loop() {
					predicted, peak := float64(r.Model.WorkerBytes), workerPeak(b, swarm, flags)
					b.ReportMetric(predicted/(1<<20), "predicted-MiB")
					b.ReportMetric(peak/(1<<20), "peak-MiB")
					b.ReportMetric(predicted/peak, "predicted/peak")
				}
			})
		}
	}
}

// workerPeak runs a job on one worker, and returns its peak in bytes.
func workerPeak(b *testing.B, swarm string, flags []string) float64 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	address, out := listener.Addr().String(), b.TempDir()
	listener.Close()
	coordinator := exec.CommandContext(b.Context(), swarm, append([]string{"coordinator", "--listen", address, "--http", "127.0.0.1:0", "--out", out}, flags...)...)
	if err := coordinator.Start(); err != nil {
		b.Fatal(err)
	}
	worker := exec.Command(swarm, "worker", "--coordinator", address, "--token-file", filepath.Join(out, "join-token"), "--device", "cpu", "--give-up-after", "1m")
	output(b, worker)
	if err := coordinator.Wait(); err != nil {
		b.Fatal(err)
	}
	return float64(worker.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024
}

func output(b *testing.B, cmd *exec.Cmd) []byte {
	b.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return stdout
}
