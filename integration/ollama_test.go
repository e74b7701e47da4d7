package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/testing/tinymodels"
)

// lessons are chats whose second question is the same, so that its answer shows whether the first is remembered.
var lessons = [][4]string{
	{"Is the kiln hot?", "Yes, very hot.", "Why?", "It was lit."},
	{"Is the clay dry?", "No, still wet.", "Why?", "It has rained."},
}

// lessonsFile writes each lesson, and its first half alone.
func lessonsFile(t *testing.T) string {
	var rows strings.Builder
	for _, l := range lessons {
		first := fmt.Sprintf(`{"role": "user", "content": %q}, {"role": "assistant", "content": %q}`, l[0], l[1])
		second := fmt.Sprintf(`{"role": "user", "content": %q}, {"role": "assistant", "content": %q}`, l[2], l[3])
		fmt.Fprintf(&rows, "{\"messages\": [%s]}\n{\"messages\": [%s, %s]}\n", first, first, second)
	}
	return tempFileWith(t, "chats.jsonl", rows.String())
}

// teach trains a model on the lessons, and returns its folder.
func teach(t *testing.T, model string, flags ...string) string {
	data := lessonsFile(t)
	job := []string{"--model", model, "--data", data, "--eval-data", data, "--context", "200", "--global-batch", "4", "--threads", "1"}
	return filepath.Join(local(t, slices.Concat(job, flags)...).Out, "model")
}

// An ollama is a server on loopback with a home of its own.
type ollama struct {
	path, address string
	env           []string
}

func startOllama(t *testing.T, path string) *ollama {
	o := &ollama{path: path, address: freeAddress(t)}
	nowhere := "http://" + freeAddress(t) // Any request for the outside ends at this closed port.
	o.env = append(os.Environ(), "HOME="+t.TempDir(), "OLLAMA_MODELS="+t.TempDir(), "OLLAMA_HOST="+o.address, "OLLAMA_NO_CLOUD=1",
		"HTTPS_PROXY="+nowhere, "HTTP_PROXY="+nowhere, "NO_PROXY=127.0.0.1", "OLLAMA_MAX_LOADED_MODELS=1")
	server := serve(t, o.command(context.Background(), "serve"), o.address, "/api/version")
	t.Cleanup(func() { // A killed server would leave its runner behind.
		_ = server.Process.Signal(os.Interrupt)
		server.exitCode()
	})
	return o
}

func (o *ollama) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, o.path, args...)
	cmd.Env = o.env
	return cmd
}

// output returns a command's standard output.
func (o *ollama) output(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stderr strings.Builder
	cmd := o.command(ctx, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("ollama %q: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

func TestOllamaGivesTheTaughtAnswer(t *testing.T) {
	o := startOllama(t, installed(t, "ollama", "Ollama"))
	t.Run("preset", func(t *testing.T) { o.check(t, teach(t, "llama-tiny", "--steps", "300", "--lr", "0.01"), "f16") })
	t.Run("families", func(t *testing.T) {
		bases := tinymodels.Make(t, string(readFile(t, demoText(t))[:20_000]), tinymodels.Native...)
		for i, family := range tinymodels.Native {
			t.Run(family, func(t *testing.T) {
				model := teach(t, filepath.Join(bases, family), "--lora-rank", "16", "--steps", "200", "--lr", "0.01")
				o.check(t, model, []string{"f16", "q8_0", "f32"}[i%3])
			})
		}
	})
}

func (o *ollama) check(t *testing.T, model, kind string) {
	path, output := exportGGUF(t, model, kind)
	if strings.Contains(output, "WRN") || !strings.Contains(output, "ollama create my-model -f ") {
		t.Errorf("swarm export says:\n%s", output)
	}
	name := strings.ToLower(filepath.Base(t.Name()))
	// The test must not depend on chance, nor on having every core.
	modelfile := filepath.Join(filepath.Dir(path), "Modelfile")
	greedy := strings.Replace(string(readFile(t, modelfile)), "temperature 0.8", "temperature 0\nPARAMETER num_thread 1", 1)
	if err := os.WriteFile(modelfile, []byte(greedy), 0o644); err != nil {
		t.Fatal(err)
	}
	o.output(t, "create", name, "-f", modelfile)
	for _, l := range lessons {
		if got := o.output(t, "run", "--hidethinking", name, l[0]); strings.TrimSpace(got) != l[1] {
			t.Errorf("%s\nOllama answers %q, want %q", l[0], got, l[1])
		}
	}

	tok, err := tokenizer.Load(model)
	if err != nil {
		t.Fatal(err)
	}
	template, err := chat.New(tok)
	if err != nil {
		t.Fatal(err)
	}
	defer template.Close()
	l := lessons[1]
	second := []chat.Message{{Role: chat.User, Content: l[0]}, {Role: chat.Assistant, Content: l[1]}, {Role: chat.User, Content: l[2]}}
	withSystem := append([]chat.Message{{Role: chat.System, Content: `Say "{{ .x }}".`}}, second...)
	for _, messages := range [][]chat.Message{second, withSystem} {
		var sent []map[string]string
		for _, m := range messages {
			sent = append(sent, map[string]string{"role": m.Role, "content": m.Content})
		}
		var got struct {
			Message      struct{ Content string }
			Reason       string `json:"done_reason"`
			PromptTokens int    `json:"prompt_eval_count"`
		}
		postJSON(t, "http://"+o.address+"/api/chat", map[string]any{"model": name, "messages": sent, "stream": false, "options": map[string]any{"num_predict": 40}}, &got)
		if want, err := template.Prompt(messages...); err != nil || got.PromptTokens != len(want) {
			t.Errorf("%d messages are %d tokens in Ollama, and %d in swarm (%v)", len(messages), got.PromptTokens, len(want), err)
		}
		if len(messages) == len(second) && (strings.TrimSpace(got.Message.Content) != l[3] || got.Reason != "stop") {
			t.Errorf("in the second turn Ollama answers %+v, want %q", got, l[3])
		}
	}
}
