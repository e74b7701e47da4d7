package integration

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// composeService is the part of a service that a process can follow.
type composeService struct {
	Command     []string
	Environment map[string]string
	Volumes     []string
}

// composeVariables shorten the file's run, and move it off the default port.
func composeVariables(t *testing.T, duration string) (port string) {
	_, port, _ = net.SplitHostPort(freeAddress(t))
	t.Setenv("DURATION", duration)
	t.Setenv("DASHBOARD_PORT", port)
	return port
}

func readCompose(t *testing.T) map[string]composeService {
	text := os.Expand(string(readFile(t, "..", "docker-compose.yml")), func(variable string) string {
		name, fallback, _ := strings.Cut(variable, ":-")
		return cmp.Or(os.Getenv(name), fallback)
	})
	var file struct{ Services map[string]composeService }
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		t.Fatal(err)
	}
	return file.Services
}

// TestComposeAsProcesses runs the file's commands and environment. Only what a
// container would supply differs: the volume's path, and the network's names.
func TestComposeAsProcesses(t *testing.T) {
	port := composeVariables(t, "20s")
	services, volume, address := readCompose(t), t.TempDir(), freeAddress(t)
	host := strings.NewReplacer("/data/", volume+"/", "coordinator:7100", address, "=:7100", "="+address, "=:"+port, "=127.0.0.1:"+port)
	up := func(name string) *process {
		service := services[name]
		if !slices.ContainsFunc(service.Volumes, func(v string) bool { return strings.HasPrefix(v, "data:/data") }) {
			t.Fatalf("%s does not mount the volume", name)
		}
		cmd := exec.Command(binary(t))
		for _, arg := range service.Command {
			cmd.Args = append(cmd.Args, host.Replace(arg))
		}
		// As in the image, there is no home, no path and nowhere for temporary files.
		cmd.Env = []string{"XDG_CACHE_HOME=" + t.TempDir(), "TMPDIR=" + filepath.Join(volume, "missing")}
		for key, value := range service.Environment {
			cmd.Env = append(cmd.Env, key+"="+host.Replace(value))
		}
		return startCommand(t, cmd)
	}
	upWorkers := func() (workers []*process) {
		for name := range services {
			if name != "coordinator" {
				workers = append(workers, up(name))
			}
		}
		return workers
	}

	out := filepath.Join(volume, "run")
	workers := append(upWorkers(), up("pi4")) // before there is a token, and scaled
	r := awaitCoordinator(up("coordinator"), out)
	before := r.await("a step", func(s *status.Run) bool { return s.Step > 0 })

	if err := r.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	r.succeeds()
	interrupted := readSummary(t, out)
	r = awaitCoordinator(up("coordinator"), out)
	for _, p := range append(workers, r.process) {
		p.succeeds()
	}

	summary := readSummary(t, out)
	if interrupted.Steps < before.Step || summary.Steps <= interrupted.Steps {
		t.Errorf("the run was at step %d, saved step %d and ended at %d", before.Step, interrupted.Steps, summary.Steps)
	}
	var played []string
	for _, w := range summary.Workers {
		if w.Samples > 0 {
			played = append(played, fmt.Sprintf("%s %dx%d", w.Profile, w.BatchSize, w.AccumulationSteps))
		}
	}
	slices.Sort(played)
	if want := []string{"laptop-light 16x50", "rpi3 2x100", "rpi4-4g 8x50", "rpi4-4g 8x50"}; !slices.Equal(played, want) {
		t.Errorf("the workers were %q, want %q", played, want)
	}
	lines := readMetrics(t, out)
	if first, last := lines[0], lines[len(lines)-1]; last.Loss >= first.Loss || last.GradientBytes > summary.Parameters*4 {
		t.Errorf("from %+v to %+v, the loss should fall, and four gradients be smaller than a plain one", first, last)
	}

	// Another `up` finds the run finished, and must not hang.
	for _, p := range append(upWorkers(), up("coordinator")) {
		p.succeeds()
	}
	if again := readSummary(t, out); again.Steps != summary.Steps {
		t.Errorf("a finished run went from step %d to %d", summary.Steps, again.Steps)
	}
}

// composeCommand returns how to call Compose on the project's file.
func composeCommand(t *testing.T) []string {
	for _, command := range [][]string{{cmp.Or(os.Getenv("SWARM_TEST_COMPOSE"), "docker-compose")}, {"docker", "compose"}} {
		if exec.Command(command[0], append(command[1:], "version")...).Run() == nil {
			return append(command, "--file", "../docker-compose.yml", "--project-name", fmt.Sprint("swarm-test-", os.Getpid()))
		}
	}
	t.Skip("install Docker Compose, or set SWARM_TEST_COMPOSE to it")
	return nil
}

func commandOutput(t *testing.T, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", command, err, out, &stderr)
	}
	return string(out)
}

func TestComposeFileIsValid(t *testing.T) {
	if services := commandOutput(t, append(composeCommand(t), "config", "--services")...); len(strings.Fields(services)) != len(readCompose(t)) {
		t.Errorf("Compose finds the services %q", services)
	}
}

// TestComposeOnAnEngine uses `make image`, so the engine need not pull anything.
func TestComposeOnAnEngine(t *testing.T) {
	if testing.Short() || exec.Command("docker", "ps").Run() != nil {
		t.Skip("needs a Docker engine")
	}
	base := composeCommand(t)
	compose := func(args ...string) string { return commandOutput(t, slices.Concat(base, args)...) }
	port, image := composeVariables(t, "40s"), fmt.Sprint("swarm:test-", os.Getpid())
	t.Setenv("IMAGE", image)
	commandOutput(t, "make", "-C", "..", "image")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(compose("logs"))
		}
		compose("down", "--volumes")
		commandOutput(t, "docker", "rmi", image)
	})

	compose("up", "--detach", "--scale", "pi4=2")
	var link string
	eventually(t, "the dashboard's link", func() bool {
		words := strings.Fields(compose("logs", "coordinator"))
		if i := slices.IndexFunc(words, func(w string) bool { return strings.HasPrefix(w, "http://localhost:"+port) }); i >= 0 {
			link = words[i]
		}
		return link != ""
	})
	before := awaitStatus(t, link, "four workers", func(s *status.Run) bool { return s.Step > 0 && s.Count(status.Working) == 4 })
	compose("restart", "coordinator")
	awaitStatus(t, link, "the run to carry on", func(s *status.Run) bool { return s.Step > before.Step && s.Count(status.Working) == 4 })

	eventually(t, "every container to exit", func() bool { return strings.TrimSpace(compose("ps", "--quiet", "--status", "running")) == "" })
	codes := commandOutput(t, append([]string{"docker", "inspect", "--format", "{{.State.ExitCode}}"}, strings.Fields(compose("ps", "--all", "--quiet"))...)...)
	if codes != strings.Repeat("0\n", 5) {
		t.Errorf("the exit statuses are %q", codes)
	}
	out := t.TempDir()
	compose("cp", "coordinator:/data/run/"+rundir.Summary, out)
	if summary := readSummary(t, out); summary.Steps <= before.Step {
		t.Errorf("the run ended at step %d", summary.Steps)
	}
}
