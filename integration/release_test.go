package integration

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// releases lists the commits whose users are promised that their programs keep
// working and that their files still open. Each release_*_test.go file holds
// today's swarm to one part of that, against every commit here. The last is the latest.
var releases = []*release{
	{commit: "7dc8131"},
}

// A release is built from the repository's history, once for the whole test binary.
type release struct {
	commit string

	once    sync.Once
	version version
	err     error
}

// A version is one build of swarm: a release's, or today's.
type version struct {
	source, binary string
}

// errUnavailable marks what skips the tests of a release, and does not fail them.
var errUnavailable = errors.New("it is not to be had here")

func today(tb testing.TB) version {
	tb.Helper()
	return version{source: "..", binary: binary(tb)}
}

// forEachRelease runs test in parallel for each release, with today's version as now.
func forEachRelease(t *testing.T, test func(t *testing.T, old, now version)) {
	t.Parallel()
	for _, r := range releases {
		t.Run(r.commit, func(t *testing.T) {
			t.Parallel()
			now := today(t)
			test(t, r.built(t), now)
		})
	}
}

func (r *release) built(tb testing.TB) version {
	tb.Helper()
	r.once.Do(func() { r.version, r.err = buildCommit(r.commit) })
	if errors.Is(r.err, errUnavailable) {
		tb.Skipf("needs release %s: %v", r.commit, r.err)
	}
	if r.err != nil {
		tb.Fatalf("building release %s: %v", r.commit, r.err)
	}
	return r.version
}

func buildCommit(commit string) (version, error) {
	dir := filepath.Join(scratch, commit)
	v := version{source: filepath.Join(dir, "source"), binary: filepath.Join(dir, "swarm")}
	archive, err := toolOutput("..", "git", "archive", "--format=zip", "-0", commit)
	if err != nil {
		return v, fmt.Errorf("%w without git and the repository's whole history: %w", errUnavailable, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return v, err
	}
	if err := os.CopyFS(v.source, files); err != nil {
		return v, err
	}
	if _, err := toolOutput(v.source, "go", "list", "-deps", "./cmd/swarm"); err != nil {
		return v, fmt.Errorf("%w without its modules: %w", errUnavailable, err)
	}
	// With -trimpath, Go's build cache serves the source in whatever folder it lies.
	_, err = toolOutput(v.source, "go", "build", "-trimpath", "-buildvcs=false", "-o", v.binary, "./cmd/swarm")
	return v, err
}

// toolOutput runs git or go in dir, as for a static build, and returns its standard output.
func toolOutput(dir, tool string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(tool, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", tool, args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

func (v version) start(tb testing.TB, args ...string) *process {
	tb.Helper()
	return v.startWith(tb, nil, args...)
}

// startWith runs the version with some variables added to its environment.
func (v version) startWith(tb testing.TB, env []string, args ...string) *process {
	tb.Helper()
	cmd := exec.Command(v.binary, args...)
	cmd.Env = append(os.Environ(), env...)
	return startCommand(tb, cmd)
}

// output runs a command that must succeed, and returns its standard output alone.
func (v version) output(tb testing.TB, input string, args ...string) string {
	tb.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(tb.Context(), v.binary, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = tb.TempDir(), strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%s %v: %v\n%s", v.binary, args, err, &stderr)
	}
	return string(out)
}

// coordinator starts one on free loopback ports.
func (v version) coordinator(tb testing.TB, out string, args ...string) *run {
	tb.Helper()
	listen := []string{"coordinator", "--out", out, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}
	return awaitCoordinator(v.start(tb, slices.Concat(listen, args)...), out)
}

// local trains a job to its end, and returns the run's folder.
func (v version) local(tb testing.TB, job ...string) string {
	tb.Helper()
	out := tb.TempDir()
	v.start(tb, slices.Concat([]string{"local", "--out", out, "--threads", "1"}, job)...).succeeds()
	return out
}

// The jobs below give every version the same files, and take milliseconds a step.

// repeatable makes a run's losses depend on nothing but its job and its number of workers.
var repeatable = []string{"--compress", "none", "--schedule", "even"}

func smallLlama(tb testing.TB) []string {
	return []string{"--model", "llama-tiny", "--data", demoText(tb), "--layers", "2", "--width", "32", "--context", "16", "--global-batch", "6", "--eval-samples", "16"}
}

// smallLoRA tunes a model that the given version has trained.
func smallLoRA(tb testing.TB, base version) []string {
	out := base.local(tb, slices.Concat(smallLlama(tb), repeatable, []string{"--steps", "10"})...)
	return []string{"--model", filepath.Join(out, "model"), "--data", demoText(tb), "--context", "16", "--lora-rank", "2", "--lr", "0.01", "--global-batch", "6", "--eval-samples", "16"}
}

func smallClassifier(tb testing.TB) []string {
	// A release holds out other rows than today's swarm draws, so both are given theirs.
	return []string{"--data", smallTable(tb), "--eval-data", smallTable(tb), "--global-batch", "16"}
}

// smallTable writes rows whose class is their largest column.
func smallTable(tb testing.TB) string {
	table := "a,b,c,label\n"
	for i := range 300 {
		row := []int{i * 7 % 31, i * 11 % 29, i * 13 % 37}
		table += fmt.Sprintf("%d,%d,%d,%c\n", row[0], row[1], row[2], "xyz"[slices.Index(row, slices.Max(row))])
	}
	return tempFileWith(tb, "table.csv", table)
}

// tempFileWith writes a file in a folder of its own, and returns its path.
func tempFileWith(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		tb.Fatal(err)
	}
	return path
}
