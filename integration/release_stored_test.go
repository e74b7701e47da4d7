package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func copyOfFolder(tb testing.TB, dir string) string {
	tb.Helper()
	to := tb.TempDir()
	if err := os.CopyFS(to, os.DirFS(dir)); err != nil {
		tb.Fatal(err)
	}
	return to
}

// A release leaves a run's folder in one of several ways. Then it resumes one copy
// and today's swarm another, and the two must make the same steps.
func TestReleaseRunsResume(t *testing.T) {
	kill := func(r *run) { r.kill() }
	stop := func(r *run) {
		r.command("stop")
		r.succeeds()
	}
	finish := func(r *run) { r.succeeds() }

	forEachRelease(t, func(t *testing.T, old, now version) {
		llama := smallLlama(t)
		for name, c := range map[string]struct {
			job    []string
			length string
			end    func(*run)
		}{
			"killed":     {llama, "--steps=100000", kill},
			"stopped":    {llama, "--steps=100000", stop},
			"timed":      {llama, "--duration=1h", stop},
			"finished":   {llama, "--steps=20", finish},
			"sgd":        {append(smallLlama(t), "--optimizer", "sgd"), "--steps=100000", kill},
			"lora":       {smallLoRA(t, old), "--steps=100000", kill},
			"classifier": {smallClassifier(t), "--steps=20", finish},
		} {
			t.Run(name, func(t *testing.T) {
				job := slices.Concat(c.job, repeatable, []string{"--checkpoint-every", "7"})
				r := old.coordinator(t, t.TempDir(), append(job, c.length)...)
				w := old.start(t, r.workerArgs("w0")...)
				awaitStep(t, r.out, 20)
				eventually(t, "a checkpoint", func() bool { return len(checkpoints(t, r.out)) > 0 })
				c.end(r)
				w.kill()

				want, got := r.out, copyOfFolder(t, r.out)
				firstStep, _, _ := bytes.Cut(readFile(t, want, "metrics.jsonl"), []byte("\n"))
				job = append(job, "--steps", strconv.Itoa(stepsDone(want)+15))
				crossing{old, []version{old}}.train(t, want, job)
				crossing{now, []version{now}}.train(t, got, job)
				wantLosses(t, got, want, 0)
				if !bytes.HasPrefix(readFile(t, got, "metrics.jsonl"), firstStep) {
					t.Error("the run began again from its first step")
				}
				if g, w := readSummary(t, got), readSummary(t, want); g.Samples != w.Samples || g.Workers[0] != w.Workers[0] {
					t.Errorf("the run ends as %+v, and the release's as %+v", g, w)
				}
				if !bytes.Equal(readFile(t, got, "model", "model.safetensors"), readFile(t, want, "model", "model.safetensors")) {
					t.Error("the model differs from the release's")
				}
			})
		}
	})
}

// A release's worker waits while its coordinator is upgraded, and joins again with
// the token that it has. The dashboard's link keeps its key too.
func TestReleaseTokensOutliveAnUpgrade(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		for _, kept := range []string{"in the run's folder", "by --identity"} {
			t.Run(kept, func(t *testing.T) {
				out := t.TempDir()
				job := append(smallLlama(t), "--steps", "1000000", "--checkpoint-every", "5", "--listen", freeAddress(t))
				if kept == "by --identity" {
					job = append(job, "--identity", filepath.Join(t.TempDir(), "identity"))
				}
				before := old.coordinator(t, out, job...)
				w := old.start(t, before.workerArgs("old")...)
				eventually(t, "a checkpoint", func() bool { return len(checkpoints(t, out)) > 0 })
				before.kill()

				if kept == "by --identity" {
					out = t.TempDir()
				}
				reached := stepsDone(out)
				after := now.coordinator(t, out, job...)
				_, oldKey, _ := strings.Cut(before.link, "key=")
				if after.token != before.token || !strings.HasSuffix(after.link, "key="+oldKey) {
					t.Fatalf("the token and link were %s and %s, and are %s and %s", before.token, before.link, after.token, after.link)
				}
				awaitStep(t, out, reached+10)
				old.start(t, "stop", "--http", after.link, "--token", before.token).succeeds()
				after.succeeds()
				w.succeeds()
			})
		}
	})
}

func TestReleaseCachesAreUsed(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		// Only a text of some megabytes is worth an entry in the cache.
		text := tempFileWith(t, "long.txt", strings.Repeat("Many small machines can train one model between them. ", 80_000))
		job := slices.Concat(smallLoRA(t, old), repeatable, []string{"--data", text, "--steps", "5"})
		home := t.TempDir()
		train := func(v version) (out string, entries map[string]fs.FileInfo) {
			out = t.TempDir()
			env := []string{"XDG_CACHE_HOME=" + home, "HOME=" + home, "LocalAppData=" + home}
			v.startWith(t, env, append([]string{"local", "--out", out, "--threads", "1"}, job...)...).succeeds()
			return out, cacheEntries(t, home)
		}
		want, stored := train(old)
		got, used := train(now)
		wantLosses(t, got, want, 0)

		var frozenBytes int64
		for path, info := range stored {
			if filepath.Ext(path) == ".bin" {
				frozenBytes += info.Size()
			}
			if !os.SameFile(info, used[path]) {
				t.Errorf("%s was replaced", path)
			}
		}
		if frozenBytes == 0 || len(stored) < 2 || len(used) != len(stored) {
			t.Errorf("the release cached %d files with %d bytes of weights, and now there are %d", len(stored), frozenBytes, len(used))
		}
		if g, w := readSummary(t, got).BytesDown, readSummary(t, want).BytesDown; g > w-frozenBytes/2 {
			t.Errorf("with %d bytes cached, %d were sent, and %d with none", frozenBytes, g, w)
		}
	})
}

// cacheEntries returns the files of tokens and of frozen weights under dir.
func cacheEntries(t *testing.T, dir string) map[string]fs.FileInfo {
	entries := map[string]fs.FileInfo{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if ext := filepath.Ext(path); ext == ".tokens" || ext == ".bin" {
			entries[path] = info
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func TestReleaseModelsGiveTheSameAnswers(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		train := func(job []string) string {
			return old.local(t, slices.Concat(job, repeatable, []string{"--steps", "60"})...)
		}
		llama, lora, classifier := train(smallLlama(t)), train(smallLoRA(t, old)), train(smallClassifier(t))
		text, table := tempFileWith(t, "short.txt", string(readFile(t, demoText(t))[:2000])), smallTable(t)

		for out, data := range map[string]string{llama: text, lora: text, classifier: table} {
			args := []string{"eval", "--model", filepath.Join(out, "model"), "--data", data, "--json"}
			got, want := decodeJSON(t, now.output(t, "", args...)), decodeJSON(t, old.output(t, "", args...))
			for field, w := range want.(map[string]any) {
				g := got.(map[string]any)[field]
				if !sameAnswer(fmt.Sprint(g), fmt.Sprint(w)) {
					t.Errorf("%v gives %s as %v, and the release as %v", args, field, g, w)
				}
			}
		}
		for _, args := range [][]string{
			{"generate", "--model", filepath.Join(llama, "model"), "--prompt", "func", "--tokens", "12", "--temperature", "0"},
			{"generate", "--model", filepath.Join(llama, "model"), "--prompt", "func", "--tokens", "12", "--seed", "1"},
			{"generate", "--model", filepath.Join(lora, "model"), "--prompt", "func", "--tokens", "12", "--seed", "1"},
			{"tokenize", "--model", filepath.Join(llama, "model")},
			{"predict", "--model", filepath.Join(classifier, "model"), "--data", table, "--probabilities"},
		} {
			if got, want := now.output(t, "Some text.", args...), old.output(t, "Some text.", args...); got != want || want == "" {
				t.Errorf("%v gives %.200q, and the release %.200q", args, got, want)
			}
		}

		// A release's model can be trained further.
		tune := slices.Concat([]string{"--model", filepath.Join(lora, "model"), "--data", demoText(t), "--steps", "5", "--eval-samples", "16"}, repeatable)
		wantLosses(t, now.local(t, tune...), old.local(t, tune...), 0)
	})
}

// sameAnswer reports whether two values are equal, or are numbers that differ only by rounding.
func sameAnswer(a, b string) bool {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return a == b || errX == nil && errY == nil && math.Abs(x-y) <= 1e-6*math.Abs(y)
}

// decodeJSON returns the first value in text.
func decodeJSON(tb testing.TB, text string) (value any) {
	tb.Helper()
	if err := json.NewDecoder(strings.NewReader(text)).Decode(&value); err != nil {
		tb.Fatalf("%v in %.200q", err, text)
	}
	return value
}
