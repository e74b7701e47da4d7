package integration

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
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

// mounts returns where the service mounts each named volume.
func (s composeService) mounts() map[string]string {
	mounts := make(map[string]string)
	for _, volume := range s.Volumes {
		if parts := strings.Split(volume, ":"); len(parts) > 1 {
			mounts[parts[0]] = parts[1]
		}
	}
	return mounts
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
// container would supply differs: the volumes' paths, and the network's names.
func TestComposeAsProcesses(t *testing.T) {
	port := composeVariables(t, "20s")
	services, volume, address := readCompose(t), t.TempDir(), freeAddress(t)
	volumes := map[string]string{"data": volume, "token": t.TempDir()}
	up := func(name string) *process {
		service := services[name]
		swaps := []string{"coordinator:7100", address, "=:7100", "=" + address, "=:" + port, "=127.0.0.1:" + port}
		for name, target := range service.mounts() {
			swaps = append(swaps, target+"/", volumes[name]+"/")
		}
		for _, target := range []string{"/data/", "/token/"} { // unless it is mounted, nothing is there
			swaps = append(swaps, target, os.DevNull+"/")
		}
		host := strings.NewReplacer(swaps...)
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
	// The first release had only the run's volume, so the token's may be new.
	if err := os.Remove(filepath.Join(volumes["token"], rundir.JoinToken)); err != nil {
		t.Fatal(err)
	}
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

	token, identity := bytes.TrimSpace(readFile(t, out, rundir.JoinToken)), bytes.TrimSpace(readFile(t, out, rundir.Identity))
	for name, service := range services {
		for mounted := range service.mounts() {
			if name != "coordinator" && holds(t, volumes[mounted], identity) {
				t.Errorf("%s can read the coordinator's identity", name)
			}
		}
	}
	for _, copied := range manualCopies(t) {
		if path := filepath.Join(volume, strings.TrimPrefix(copied.from, "/data")); holds(t, path, token) || holds(t, path, identity) {
			t.Errorf("the manual copies %s, which holds a secret", copied.from)
		}
	}

	// Another `up` finds the run finished, and must not hang.
	for _, p := range append(upWorkers(), up("coordinator")) {
		p.succeeds()
	}
	if again := readSummary(t, out); again.Steps != summary.Steps {
		t.Errorf("a finished run went from step %d to %d", summary.Steps, again.Steps)
	}
}

// holds reports whether a file, or any file in a folder, contains secret.
func holds(t *testing.T, root string, secret []byte) (found bool) {
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && bytes.Contains(readFile(t, path), secret) {
			found = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// A containerCopy goes from a path in a container to one in the checkout.
type containerCopy struct{ from, to string }

// manualCopies returns what the manual has its reader copy out of the coordinator.
func manualCopies(t *testing.T) (copies []containerCopy) {
	for _, match := range regexp.MustCompile(`(?m)^docker .*cp \S+:(\S+) +(\S+)`).FindAllStringSubmatch(string(readFile(t, "..", "docs", "operating.md")), -1) {
		copies = append(copies, containerCopy{match[1], path.Join(match[2], path.Base(match[1]))})
	}
	if len(copies) == 0 {
		t.Fatal("the manual does not say how to copy the model")
	}
	return copies
}

func TestGitIgnoresWhatTheManualCopies(t *testing.T) {
	if exec.Command("git", "rev-parse").Run() != nil {
		t.Skip("needs git, and a clone")
	}
	for _, copied := range manualCopies(t) {
		if err := exec.Command("git", "-C", "..", "check-ignore", copied.to).Run(); err != nil {
			t.Errorf("git does not ignore %s: %v", copied.to, err)
		}
	}
}

// TestImageOwnsEveryMountPoint guards the owner of new volumes. Each takes that of
// the image's folder, or else root, and swarm does not run as root.
func TestImageOwnsEveryMountPoint(t *testing.T) {
	for _, recipe := range []string{"Dockerfile", "deploy/dist.mk"} {
		for _, target := range readCompose(t)["coordinator"].mounts() {
			if !bytes.Contains(readFile(t, "..", recipe), []byte("/image/writable"+target)) {
				t.Errorf("%s does not make %s", recipe, target)
			}
		}
	}
}

// composeCommands returns how to call each Compose that is installed on the
// project's file: SWARM_TEST_COMPOSE, Docker's plugin, and every one on the path.
func composeCommands(t *testing.T) (commands [][]string) {
	candidates := [][]string{{os.Getenv("SWARM_TEST_COMPOSE")}, {"docker", "compose"}}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		candidates = append(candidates, []string{filepath.Join(dir, "docker-compose")})
	}
	seen := make(map[string]bool)
	for _, command := range candidates {
		version, err := exec.Command(command[0], append(command[1:], "version", "--short")...).Output()
		if err == nil && !seen[string(version)] {
			seen[string(version)] = true
			commands = append(commands, append(command, "--file", "../docker-compose.yml"))
		}
	}
	if len(commands) == 0 {
		t.Skip("install Docker Compose, or set SWARM_TEST_COMPOSE to it")
	}
	return commands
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
	for _, compose := range composeCommands(t) {
		var config struct {
			Services map[string]any
			Volumes  map[string]struct{ Name string } // Compose 1 leaves the names out
		}
		if err := yaml.Unmarshal([]byte(commandOutput(t, append(compose, "config")...)), &config); err != nil {
			t.Fatal(err)
		}
		if len(config.Services) != len(readCompose(t)) {
			t.Errorf("%s finds %d services", compose[0], len(config.Services))
		}
		if name := config.Volumes["data"].Name; name != "" && name != "swarm_data" {
			t.Errorf("%s keeps the run in %s, and would not resume the one in swarm_data", compose[0], name)
		}
	}
}

// TestComposeOnAnEngine uses `make image`, so the engine need not pull anything.
// It asks of Compose only what version 1.29 can do.
func TestComposeOnAnEngine(t *testing.T) {
	if testing.Short() || exec.Command("docker", "ps").Run() != nil {
		t.Skip("needs a Docker engine")
	}
	base := append(composeCommands(t)[0], "--project-name", fmt.Sprint("swarm-test-", os.Getpid()))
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

	containers := strings.Fields(compose("ps", "--all", "--quiet"))
	inspect := func(format string) string {
		return commandOutput(t, append([]string{"docker", "inspect", "--format", format}, containers...)...)
	}
	eventually(t, "every container to exit", func() bool { return !strings.Contains(inspect("{{.State.Running}}"), "true") })
	if codes := inspect("{{.State.ExitCode}}"); codes != strings.Repeat("0\n", 5) {
		t.Errorf("the exit statuses are %q", codes)
	}
	out, coordinator := t.TempDir(), strings.TrimSpace(compose("ps", "--all", "--quiet", "coordinator"))
	commandOutput(t, "docker", "cp", coordinator+":/data/run/"+rundir.Summary, out)
	if summary := readSummary(t, out); summary.Steps <= before.Step {
		t.Errorf("the run ended at step %d", summary.Steps)
	}
}
