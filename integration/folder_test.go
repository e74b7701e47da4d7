package integration

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
)

// smallJob is a job for the binary whose steps take a few milliseconds.
func smallJob(more ...string) []string {
	return append([]string{"--demo", "--layers", "1", "--width", "32", "--context", "16", "--global-batch", "8", "--eval-samples", "16", "--compress", "none"}, more...)
}

// startSmall starts swarm local on smallJob, with one worker.
func startSmall(tb testing.TB, out string, more ...string) *process {
	tb.Helper()
	return start(tb, slices.Concat([]string{"local", "--workers", "1", "--out", out}, smallJob(more...))...)
}

// fails waits for exit status 1, and checks that the output has the words.
func (p *process) fails(words ...string) string {
	p.tb.Helper()
	if code := p.exitCode(); code != 1 {
		p.tb.Fatalf("%v ended with status %d, want 1", p.Args[1:], code)
	}
	wantWords(p.tb, p.output.String(), words...)
	return p.output.String()
}

func wantWords(tb testing.TB, text string, words ...string) {
	tb.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			tb.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

// hashFiles returns the hash of every file under dir that has content, by its path there.
func hashFiles(tb testing.TB, dir string) map[string][sha256.Size]byte {
	tb.Helper()
	hashes := make(map[string][sha256.Size]byte)
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && len(readFile(tb, dir, path)) > 0 {
			hashes[path] = sha256.Sum256(readFile(tb, dir, path))
		}
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
	return hashes
}

// leavesAsItWas checks that do changes no file under dir.
func leavesAsItWas(tb testing.TB, dir string, do func()) {
	tb.Helper()
	before := hashFiles(tb, dir)
	do()
	after := hashFiles(tb, dir)
	all := maps.Clone(before)
	maps.Copy(all, after)
	for path := range all {
		if before[path] != after[path] {
			tb.Errorf("%s has changed", path)
		}
	}
}

func putFile(tb testing.TB, content []byte, path ...string) {
	tb.Helper()
	if err := os.MkdirAll(filepath.Dir(filepath.Join(path...)), 0o755); err != nil {
		tb.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(path...), content, 0o644); err != nil {
		tb.Fatal(err)
	}
}

func TestModelIsNotOverwrittenUnasked(t *testing.T) {
	t.Parallel()
	own, foreign := t.TempDir(), t.TempDir()
	startSmall(t, own, "--steps", "6").succeeds()
	if err := os.RemoveAll(filepath.Join(own, rundir.Checkpoints)); err != nil {
		t.Fatal(err)
	}
	putFile(t, []byte("weights"), foreign, "model", "model-00001-of-00002.safetensors")
	putFile(t, []byte("weights"), foreign, "adapter", "adapter_model.safetensors")

	for _, out := range []string{own, foreign} {
		leavesAsItWas(t, out, func() { startSmall(t, out, "--steps", "4").fails("--overwrite") })
		startSmall(t, out, "--steps", "4", "--seed", "1", "--overwrite").succeeds()
		if s := readSummary(t, out); s.Steps != 4 || s.ModelStep != 4 || len(readMetrics(t, out)) != 4 {
			t.Errorf("the new run ended as %+v", s)
		}
		for path := range hashFiles(t, out) {
			if strings.Contains(path, "00001-of") || strings.Contains(path, "adapter") || strings.HasSuffix(path, ".replaced") {
				t.Errorf("%s of the earlier model is left", path)
			}
		}
	}
}

func TestOverwriteDestroysNothingBeforeItsTime(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	startSmall(t, out, "--steps", "6").succeeds()
	leavesAsItWas(t, out, func() { startSmall(t, out, "--overwrite", "--max-memory", "1MiB").fails("needs at least") })

	// The same command, as a service repeats it after a crash, keeps its own work.
	model, again := readFile(t, out, "model", "model.safetensors"), []string{"--overwrite", "--seed", "1", "--steps", "1000000", "--checkpoint-every", "50"}
	p := startSmall(t, out, again...)
	awaitStep(t, out, 120)
	p.kill()
	if !bytes.Equal(readFile(t, out, "model", "model.safetensors"), model) {
		t.Error("the earlier model was replaced before there was a new one")
	}
	startSmall(t, out, again...).output.await(t, `resuming \S+ from step \d+[05]0\b`)
}

func TestDamagedMetricsLoseOnlyTheirLine(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	startSmall(t, out, "--steps", "10").succeeds()
	lines := slices.Collect(bytes.Lines(readFile(t, out, rundir.Metrics)))
	lines[3][12] = 0
	putFile(t, slices.Concat(lines...), out, rundir.Metrics)

	wantWords(t, startSmall(t, out, "--steps", "12").succeeds(), "no line for 1 of")
	var steps []int64
	for text := range bytes.Lines(readFile(t, out, rundir.Metrics)) {
		var line rundir.Line
		if err := json.Unmarshal(text, &line); err != nil {
			t.Errorf("%q: %v", text, err)
		}
		steps = append(steps, line.Step)
	}
	if want := []int64{1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12}; !slices.Equal(steps, want) {
		t.Errorf("the steps are %v, want %v", steps, want)
	}
}

func TestRestartWithNoOutOffersTheUnfinishedRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := append([]string{"coordinator", "--listen", freeAddress(t), "--http", "127.0.0.1:0"}, smallJob("--steps", "1000000", "--checkpoint-every", "5")...)
	inDir := func(more ...string) *process {
		cmd := exec.Command(binary(t), slices.Concat(args, more)...)
		cmd.Dir = dir
		return startCommand(t, cmd)
	}
	first := inDir()
	name := first.output.await(t, `folder is (\S+)\.\s`)[1]
	out := filepath.Join(dir, name)
	w := awaitCoordinator(first, out).startWorker("pi")
	awaitStep(t, out, 12)
	first.kill()

	inDir().fails("unfinished", "--out "+name)
	if runs, _ := os.ReadDir(filepath.Join(dir, "runs")); len(runs) != 1 {
		t.Errorf("there are %d runs", len(runs))
	}
	resumed := awaitCoordinator(inDir("--out", name), out)
	awaitStep(t, out, stepsDone(out)+10)
	resumed.command("stop")
	resumed.succeeds()
	w.succeeds()

	// A run that was stopped on purpose is only mentioned, and another job's not at all.
	anew := inDir()
	anew.output.await(t, "starting a new run(?s:.*)--out "+regexp.QuoteMeta(name)+"(?s:.*)Dashboard")
	anew.kill()
	other := inDir("--seed", "1")
	if other.output.await(t, "Dashboard"); strings.Contains(other.output.String(), "unfinished") {
		t.Error("another job's run was offered")
	}
}

func TestSummaryOfAnExtendedRunIsNotStale(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	startSmall(t, out, "--steps", "6").succeeds()
	first := readSummary(t, out)
	p := startSmall(t, out, "--steps", "1000000", "--checkpoint-every", "10")
	awaitStep(t, out, 25)
	p.kill()
	if s := readSummary(t, out); s.State != "unfinished" || s.Steps != 6 || s.ModelStep != 6 || *s.EvalLoss != *first.EvalLoss || s.CheckpointStep < 20 {
		t.Errorf("beside the model of step 6 and later checkpoints, the summary is %+v", s)
	}
}

func TestFinishedRunSaysSoAndChangesNothing(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	train := func() (coordinator, worker string) {
		r := startCoordinator(t, out, smallJob("--steps", "6", "--gossip", "off")...)
		worker = r.startWorker("laptop").succeeds()
		return r.succeeds(), worker
	}
	train()
	leavesAsItWas(t, out, func() {
		coordinator, worker := train()
		wantWords(t, coordinator, "already finished", "--overwrite", "docker compose down --volumes")
		wantWords(t, worker, "already", "48 samples")
	})

	// A model that has been removed is written again.
	model := readFile(t, out, "model", "model.safetensors")
	if err := os.RemoveAll(filepath.Join(out, "model")); err != nil {
		t.Fatal(err)
	}
	startCoordinator(t, out, smallJob("--steps", "6")...).succeeds()
	if !bytes.Equal(readFile(t, out, "model", "model.safetensors"), model) {
		t.Error("the model that was written again differs")
	}
}

func TestFailedWorkerIsAFailedRun(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	startSmall(t, out, "--max-memory", "1MiB").fails("needs at least")
	if s := readSummary(t, out); s.State != "failed" || !strings.Contains(s.Error, "worker") {
		t.Errorf("the summary is %+v", s)
	}
}

func TestModelThatOnlyGuessesSaysSo(t *testing.T) {
	t.Parallel()
	for learnable, wantWarnings := range map[bool]int{false: 1, true: 0} {
		table, out := bytes.NewBufferString("a,b,label\n"), t.TempDir()
		for i := range 3000 {
			a := i / 10 % 7
			if learnable {
				a = i % 10
			}
			fmt.Fprintf(table, "%d,%d,%d\n", a, a*a%5, i%10)
		}
		data := filepath.Join(t.TempDir(), "table.csv")
		putFile(t, table.Bytes(), data)
		output := start(t, "local", "--data", data, "--steps", "150", "--global-batch", "64", "--width", "32", "--lr", "0.02", "--out", out).succeeds()
		s, report := readSummary(t, out), string(readFile(t, out, rundir.Report))
		const words = "no better than guessing among 10 classes"
		if len(s.Warnings) != wantWarnings || strings.Contains(output, words) == learnable || strings.Contains(report, words) == learnable {
			t.Errorf("at accuracy %v the warnings are %q, and the output is:\n%s", *s.EvalAccuracy, s.Warnings, output)
		}
	}
}

func TestStopWhileLoadingIsNoFailure(t *testing.T) {
	t.Parallel()
	data, out := filepath.Join(t.TempDir(), "text.txt"), filepath.Join(t.TempDir(), "run")
	putFile(t, bytes.Repeat([]byte("Stopped before it was read. "), 1e5), data)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s, err := coordinator.Run(ctx, coordinator.Config{Data: data, Out: out, Listen: "127.0.0.1:0", Gossip: "off"})
	if _, statErr := os.Stat(out); err != nil || s.State != "stopped" || statErr == nil {
		t.Errorf("the run ends as %q with %v, and its folder: %v", s.State, err, statErr)
	}
}
