package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
)

// patience bounds every wait. It is reached only when a test has failed.
const patience = 2 * time.Minute

var scratch string // for the whole test binary

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == toyCommand {
		if err := runToyWorker(os.Args[2], os.Args[3], os.Args[4]); err != nil {
			panic(err)
		}
		return
	}
	var err error
	if scratch, err = os.MkdirTemp("", "swarm-integration-"); err != nil {
		panic(err)
	}
	// Go's build cache and settings stay where they are; what swarm keeps goes to scratch.
	for _, name := range []string{"GOCACHE", "GOENV"} {
		path, _ := exec.Command("go", "env", name).Output()
		_ = os.Setenv(name, strings.TrimSpace(string(path)))
	}
	_ = os.Setenv("XDG_CACHE_HOME", filepath.Join(scratch, "cache"))
	_ = os.Setenv("XDG_CONFIG_HOME", filepath.Join(scratch, "config"))
	_ = os.Setenv("SWARM_DISCOVERY", "off") // Only the machines of a lan turn it on.
	code := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

// build makes a static swarm for this system and the given architecture.
func build(arch string) (string, error) {
	// go test reuses a result until a file that the test itself opened has changed. Opening
	// the source's folders keeps it from passing a program that it has not built.
	for _, dir := range []string{"../cmd", "../internal"} {
		_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error { return nil })
	}
	path := filepath.Join(scratch, arch, "swarm")
	cmd := exec.Command("go", "build", "-trimpath", "-o", path, "../cmd/swarm")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+arch)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building swarm: %w\n%s", err, out)
	}
	return path, nil
}

var nativeBinary = sync.OnceValues(func() (string, error) { return build("") })

// binary returns the built program. Tests that run it are not short.
func binary(tb testing.TB) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("runs the built binary")
	}
	path, err := nativeBinary()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

// eventually waits until done.
func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	eventuallyEvery(tb, what, 10*time.Millisecond, done)
}

func eventuallyEvery(tb testing.TB, what string, interval time.Duration, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(interval) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// await waits for a match of pattern, and returns it with its groups.
func (t *transcript) await(tb testing.TB, pattern string) (match []string) {
	tb.Helper()
	re := regexp.MustCompile(pattern)
	eventually(tb, fmt.Sprintf("output like %q", pattern), func() bool {
		match = re.FindStringSubmatch(t.String())
		return match != nil
	})
	return match
}

// A process is killed when its test ends, and its output is shown if that failed.
type process struct {
	*exec.Cmd
	tb     testing.TB
	output transcript // both streams
	done   chan struct{}
}

// start runs swarm with args.
func start(tb testing.TB, args ...string) *process {
	tb.Helper()
	return startCommand(tb, exec.Command(binary(tb), args...))
}

func startCommand(tb testing.TB, cmd *exec.Cmd) *process {
	tb.Helper()
	p := &process{Cmd: cmd, tb: tb, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.output, &p.output, 10*time.Second
	if cmd.Dir == "" {
		cmd.Dir = tb.TempDir()
	}
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	tb.Cleanup(func() {
		p.kill()
		if text := p.output.String(); tb.Failed() {
			tb.Logf("%v:\n%s", cmd.Args[1:], text[max(0, len(text)-6000):])
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.done
}

// exitCode waits for the process to end.
func (p *process) exitCode() int {
	p.tb.Helper()
	limit := patience
	if _, ok := p.tb.(*testing.B); ok {
		limit = time.Hour
	}
	select {
	case <-p.done:
	case <-time.After(limit):
		p.tb.Fatalf("%v has not ended", p.Args[1:])
	}
	return p.ProcessState.ExitCode()
}

// succeeds waits for exit status 0, and returns the output.
func (p *process) succeeds() string {
	p.tb.Helper()
	if code := p.exitCode(); code != 0 {
		p.tb.Fatalf("%v ended with status %d", p.Args[1:], code)
	}
	return p.output.String()
}

// A run is a coordinator's process.
type run struct {
	*process
	out, address, token, link string
}

// startCoordinator starts one on free loopback ports, unless args name others.
func startCoordinator(tb testing.TB, out string, args ...string) *run {
	tb.Helper()
	return awaitCoordinator(start(tb, slices.Concat([]string{"coordinator", "--out", out, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, args)...), out)
}

func awaitCoordinator(p *process, out string) *run {
	p.tb.Helper()
	r := &run{process: p, out: out}
	eventually(p.tb, "the coordinator to listen", func() bool {
		select {
		case <-p.done:
			if !strings.Contains(p.output.String(), "Dashboard: ") {
				p.tb.Fatalf("%v ended before it listened", p.Args[1:])
			}
		default:
		}
		return strings.Contains(p.output.String(), "Dashboard: ")
	})
	r.address = p.output.await(p.tb, `--coordinator (\S+) `)[1]
	r.link = p.output.await(p.tb, `Dashboard: (\S+)\s`)[1]
	r.token = strings.TrimSpace(string(readFile(p.tb, out, rundir.JoinToken)))
	return r
}

// workerArgs is the command line of a one-thread worker of the run.
func (r *run) workerArgs(name string, args ...string) []string {
	return slices.Concat([]string{"worker", "--coordinator", r.address, "--token", r.token, "--name", name, "--threads", "1"}, args)
}

func (r *run) startWorker(name string, args ...string) *process {
	r.tb.Helper()
	return start(r.tb, r.workerArgs(name, args...)...)
}

// command runs swarm pause, stop or the like on the run.
func (r *run) command(name string) {
	r.tb.Helper()
	start(r.tb, name, "--http", r.link, "--token", r.token).succeeds()
}

// await waits for a status that satisfies is, and returns it.
func (r *run) await(what string, is func(*status.Run) bool) *status.Run {
	r.tb.Helper()
	return awaitStatus(r.tb, r.link, what, is)
}

func awaitStatus(tb testing.TB, link, what string, is func(*status.Run) bool) (s *status.Run) {
	tb.Helper()
	client, err := dashboard.NewClient(link, "")
	if err != nil {
		tb.Fatal(err)
	}
	eventually(tb, what, func() bool {
		s, err = client.Status(context.Background())
		return err == nil && is(s)
	})
	return s
}

// awaitStep waits until metrics.jsonl has reached step.
func awaitStep(tb testing.TB, out string, step int) {
	tb.Helper()
	eventually(tb, fmt.Sprintf("step %d", step), func() bool { return stepsDone(out) >= step })
}

func stepsDone(out string) int {
	data, _ := os.ReadFile(filepath.Join(out, "metrics.jsonl"))
	return bytes.Count(data, []byte{'\n'})
}

func readFile(tb testing.TB, path ...string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func readSummary(tb testing.TB, out string) (s coordinator.Summary) {
	tb.Helper()
	if err := json.Unmarshal(readFile(tb, out, rundir.Summary), &s); err != nil {
		tb.Fatal(err)
	}
	return s
}

// readMetrics returns the run's lines, having checked that each step has one.
func readMetrics(tb testing.TB, out string) (lines []rundir.Line) {
	tb.Helper()
	for text := range bytes.Lines(readFile(tb, out, "metrics.jsonl")) {
		var line rundir.Line
		if err := json.Unmarshal(text, &line); err != nil || line.Step != int64(len(lines)+1) {
			tb.Fatalf("line %d of the metrics is %s (%v)", len(lines)+1, text, err)
		}
		lines = append(lines, line)
	}
	return lines
}

// freeAddress returns a loopback address on which nothing listens.
func freeAddress(tb testing.TB) string {
	tb.Helper()
	syscall.ForkLock.RLock() // a child that is being started would hold the port
	defer syscall.ForkLock.RUnlock()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}
