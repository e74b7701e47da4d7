package integration

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/store/modeldir"
	"github.com/swarm/swarm/internal/testing/tinymodels"
)

// variedTexts are composed, as Unicode's form C has it, and none begins with a space:
// there, llama.cpp is known to differ from some tokenizers.
var variedTexts = []string{
	"The model writes 42 tokens, and it's done. WE'LL see; don't, O'Neil's",
	"1234567 3.14159 ٣٤٥ ½ x2y33",
	"a  b   c\t\td \n\n\n  e\r\n\r\nf   ",
	"\nfunc main() {\n\tif x := f(a/b); x != nil { // TODO\n\t\treturn camelCaseHTTPName\n\t}\n}\n",
	"Naïve café, Привет, 日本語のテキスト, 한국어, مرحبا, हिन्दी",
	"🐝🐝 👩‍🔬 ✓ \u00a0\u2003 \x00\x0b\x7f",
	"<table>a</table> <think>\n\n</think> <b> <|not a token|>",
	strings.Repeat("the ", 40) + strings.Repeat("=", 70) + strings.Repeat(" ", 37) + "x",
}

// installed returns the path of a program, or skips the test.
func installed(t *testing.T, program, from string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("%s is not in PATH; install %s", program, from)
	}
	return path
}

// serve starts a server that will listen on a loopback address, and waits until it answers at path.
func serve(t *testing.T, cmd *exec.Cmd, address, path string) *process {
	t.Helper()
	p := startCommand(t, cmd)
	eventually(t, cmd.Path+" to answer", func() bool {
		select {
		case <-p.done:
			t.Fatalf("%s has ended", cmd.Path)
		default:
		}
		reply, err := http.Get("http://" + address + path)
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
	return p
}

func postJSON(t *testing.T, url string, request map[string]any, answer any) {
	t.Helper()
	body, err := json.Marshal(request)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := http.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if body, err = io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusOK || json.Unmarshal(body, answer) != nil {
		t.Fatalf("%s gave %s (%v): %s", url, reply.Status, err, body)
	}
}

// exportGGUF returns the path of a model's GGUF file, and what swarm said.
func exportGGUF(t *testing.T, model, kind string) (path, output string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "my model.gguf")
	return path, start(t, "export", "--model", model, "--out", path, "--type", kind).succeeds()
}

// serveGGUF returns the URL of llama.cpp's server, which computes in float32 where it can.
func serveGGUF(t *testing.T, server, path string) string {
	address := freeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	serve(t, exec.Command(server, "--model", path, "--host", host, "--port", port, "--offline", "--no-webui", "--no-warmup", "--threads", "1",
		"--ctx-size", "256", "--parallel", "1", "--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"), address, "/health")
	return "http://" + address
}

// A continuation is the tokens that a model finds likeliest, one after another, with the
// logarithms of all tokens' probabilities before each.
type continuation struct {
	tokens   []int32
	logProbs [][]float64

	// Random weights write parts of characters, which llama.cpp's server refuses to send, so both sides leave those out.
	banned []int32
}

func continueGreedily(t *testing.T, f *modeldir.Folder, tok *tokenizer.Tokenizer, prompt []int32, n int) (c continuation) {
	for id := range int32(f.Llama.Vocab) {
		if strings.ContainsRune(tok.Decode([]int32{id}), utf8.RuneError) {
			c.banned = append(c.banned, id)
		}
	}
	weights, err := f.Map()
	if err != nil {
		t.Fatal(err)
	}
	d, err := llama.NewDecoder(*f.Llama, weights, llama.DecoderOptions{Threads: 1, MaxTokens: len(prompt) + n})
	for next := prompt; err == nil && len(c.tokens) < n; next = c.tokens[len(c.tokens)-1:] {
		var logits []float32
		if logits, err = d.Feed(next); err != nil {
			break
		}
		logSum, logProbs := kernel.Softmax(slices.Clone(logits)), make([]float64, len(logits))
		for i, logit := range logits {
			logProbs[i] = float64(logit) - logSum
		}
		for _, id := range c.banned {
			logits[id] = -math.MaxFloat32
		}
		c.tokens, c.logProbs = append(c.tokens, int32(slices.Index(logits, slices.Max(logits)))), append(c.logProbs, logProbs)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// compareSteps asks llama.cpp for each token of the continuation in turn, so that no end token
// stops it. It returns how many it chose otherwise, and the mean gap in the logarithm of its choice's probability.
func (want continuation) compareSteps(t *testing.T, url string, prompt []int32) (others int, gap float64) {
	var bias [][]any
	for _, id := range want.banned {
		bias = append(bias, []any{id, false})
	}
	for i, token := range want.tokens {
		var got struct {
			Steps []struct {
				ID      int32
				Logprob float64
			} `json:"completion_probabilities"`
			Tokens []int32
		}
		request := map[string]any{
			"prompt": slices.Concat(prompt, want.tokens[:i]), "n_predict": 1, "temperature": 0, "logit_bias": bias, "n_probs": 1, "return_tokens": true,
		}
		postJSON(t, url+"/completion", request, &got)
		if !slices.Equal(got.Tokens, []int32{token}) {
			others++
		}
		for _, step := range got.Steps {
			gap += math.Abs(step.Logprob-want.logProbs[i][step.ID]) / float64(len(want.tokens))
		}
	}
	return others, gap
}

func checkTokenIDs(t *testing.T, url string, tok *tokenizer.Tokenizer) {
	for _, text := range variedTexts {
		var got struct{ Tokens []int32 }
		postJSON(t, url+"/tokenize", map[string]any{"content": text, "add_special": true}, &got)
		if want := append(tok.Prefix(), tok.Encode(text)...); !slices.Equal(got.Tokens, want) {
			t.Errorf("%q is\n%v in llama.cpp, and\n%v in swarm", text, got.Tokens, want)
		}
	}
}

func TestLlamaCppRunsExportedModels(t *testing.T) {
	server := installed(t, "llama-server", "llama.cpp")
	t.Run("preset", func(t *testing.T) {
		out := local(t, "--model", "llama-tiny", "--data", demoText(t), "--steps", "60", "--eval-samples", "16").Out
		checkInLlamaCpp(t, server, out, "f32", "f16", "q8_0")
	})
	t.Run("families", func(t *testing.T) {
		bases := tinymodels.Make(t, string(readFile(t, demoText(t))[:20_000]), tinymodels.Native...)
		for _, family := range tinymodels.Native {
			t.Run(family, func(t *testing.T) { checkInLlamaCpp(t, server, filepath.Join(bases, family), "f32", "f16", "q8_0") })
		}
	})
}

func checkInLlamaCpp(t *testing.T, server, model string, kinds ...string) {
	f, err := modeldir.Open(model)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	tok, err := f.Tokenizer("", zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	prompt := append(tok.Prefix(), tok.Encode("if err != nil { return 42")...)
	want := continueGreedily(t, f, tok, prompt, 32)
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			path, _ := exportGGUF(t, model, kind)
			url := serveGGUF(t, server, path)
			others, gap := want.compareSteps(t, url, prompt)
			t.Logf("%d of %d tokens differ, and log-probabilities by %.2g", others, len(want.tokens), gap)
			if limit := map[string]float64{"f32": 1e-3, "f16": 1e-2, "q8_0": 0.2}[kind]; !(gap > 0 && gap < limit) {
				t.Errorf("log-probabilities differ by %g; want under %g", gap, limit)
			}
			if kind == "f32" {
				checkTokenIDs(t, url, tok)
				if others > 0 {
					t.Errorf("llama.cpp chose another token %d times in %v", others, want.tokens)
				}
			}
		})
	}
}
