package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A ulimit is a limit on memory that leaves a 64-bit swarm some 200 MiB.
type ulimit struct {
	flag string
	mib  int
}

var ulimits = []ulimit{{"-v", 1500}, {"-d", 300}}

// start runs a program under the limit.
func (u ulimit) start(tb testing.TB, program string, args ...string) *process {
	tb.Helper()
	script := fmt.Sprintf(`ulimit %s %d && exec "$@"`, u.flag, u.mib<<10)
	return startCommand(tb, exec.Command("sh", slices.Concat([]string{"-c", script, "sh", program}, args)...))
}

// refuses checks that a process fails in words that name the limit.
func (u ulimit) refuses(p *process) {
	p.tb.Helper()
	refusesWith(p, "ulimit "+u.flag)
}

// refusesWith checks that a process fails with those words, and without a crash.
func refusesWith(p *process, words string) {
	p.tb.Helper()
	code, output := p.exitCode(), p.output.String()
	if code != 1 || !strings.Contains(output, words) || regexp.MustCompile(`fatal error|goroutine \d`).MatchString(output) {
		p.tb.Errorf("%v ended with status %d, and should have said %q and ended with 1", p.Args[4:], code, words)
	}
}

var (
	tinyJob = []string{"--demo", "--model", "llama-tiny", "--steps", "2", "--eval-samples", "4"}

	// A worker needs over 400 MiB for this shape, and a coordinator over 1 GiB.
	largeShape = []string{"--model", "llama-medium", "--layers", "8", "--width", "768"}
	largeJob   = slices.Concat([]string{"--demo", "--steps", "1"}, largeShape)
)

func TestJobsThatFitAUlimitRun(t *testing.T) {
	for _, u := range ulimits {
		t.Run(u.flag, func(t *testing.T) {
			out := t.TempDir()
			u.start(t, binary(t), slices.Concat([]string{"local", "--workers", "2", "--out", out}, tinyJob)...).succeeds()
			u.start(t, binary(t), "eval", "--model", out, "--data", demoText(t)).succeeds()
			u.start(t, binary(t), "generate", "--model", out, "--tokens", "4").succeeds()
			u.start(t, binary(t), "profile", "--global-batch", "2", "--time", "1ms").succeeds()
			if report := u.start(t, binary(t), "doctor").succeeds(); !strings.Contains(report, "ulimit "+u.flag) {
				t.Error("the doctor does not name the limit")
			}
		})
	}
}

func TestJobsThatPassAUlimitAreRefused(t *testing.T) {
	for _, u := range ulimits {
		t.Run(u.flag, func(t *testing.T) {
			refusesWith(u.start(t, binary(t), slices.Concat([]string{"coordinator", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, largeJob)...), "the coordinator needs")
			refusesWith(u.start(t, binary(t), slices.Concat([]string{"local"}, largeJob)...), "the coordinator needs")
			u.refuses(u.start(t, binary(t), slices.Concat([]string{"profile", "--time", "1ms"}, largeShape)...))
			u.refuses(u.start(t, binary(t), slices.Concat([]string{"profile", "--time", "1ms", "--generate", "--tokens", "60000"}, largeShape)...))

			// The weights are few, and the activations of one sample many.
			r := startCoordinator(t, t.TempDir(), "--model", "llama-small", "--width", "256", "--layers", "1", "--context", "32768", "--data", longText(t))
			u.refuses(u.start(t, binary(t), r.workerArgs("limited")...))
		})
	}
}

func TestUsingAModelPastAUlimitIsRefused(t *testing.T) {
	model := filepath.Join(local(t, tinyJob...).Out, "model")
	for _, u := range ulimits {
		u.refuses(u.start(t, binary(t), "eval", "--model", model, "--data", longText(t), "--context", "131072"))
	}
}

// longText returns a text of a few megabytes.
func longText(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "long.txt")
	if err := os.WriteFile(path, []byte(strings.Repeat("A line of text.\n", 1<<17)), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// TestCgoBuildLeavesAddressSpace builds swarm as `go install` does on a machine
// with a C compiler, where each thread would otherwise take 72 MiB.
func TestCgoBuildLeavesAddressSpace(t *testing.T) {
	if _, err := exec.LookPath("gcc"); err != nil || testing.Short() {
		t.Skip("builds the binary with gcc")
	}
	program := filepath.Join(t.TempDir(), "swarm")
	build := exec.Command("go", "build", "-o", program, "../cmd/swarm")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, u := range ulimits {
		u.start(t, program, slices.Concat([]string{"local", "--workers", "1"}, tinyJob)...).succeeds()
	}
}
