package export

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
	"github.com/swarm/swarm/internal/data/turns"
	"github.com/swarm/swarm/internal/store/gguf"
	"github.com/swarm/swarm/internal/store/modeldir"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var small = llama.Config{Vocab: 256, Width: 32, FeedForward: 40, Layers: 8, Heads: 2, KVHeads: 2, HeadDim: 16, Context: 8, NormEps: 1e-5, RopeTheta: 1e4}

// saved returns the folder of a model with fresh weights and byte tokens.
func saved(t *testing.T, c llama.Config) string {
	dir, weights := t.TempDir(), make([]float32, c.Layout().Len(engine.Trained))
	c.Init(weights, 1)
	if err := (modeldir.Language{Config: c, Weights: weights}).Write(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOllamaGetsTheModelsOwnLayout(t *testing.T) {
	const ask = `{% if add_generation_prompt %}assistant:{% endif %}`
	const turn = `{% for m in messages %}{{ m.role }}: {{ m.content }}`
	for name, c := range map[string]struct {
		jinja, note string
		stops       []string
	}{
		"end token":     {`{{ bos_token }}` + turn + `<|im_end|>{% endfor %}` + ask, "", []string{"<|im_end|>", "</s>"}},
		"end in text":   {`{{ bos_token }}` + turn + `<|done|>{% endfor %}` + ask, "", []string{"</s>", "<|done|>", "<|do"}},
		"text then EOS": {`{{ bos_token }}` + turn + `[end]</s>{% endfor %}` + ask, "", []string{"</s>", "[end]"}},
		"no end":        {`{{ bos_token }}` + turn + `{{ '\n' }}{% endfor %}` + ask, "", []string{"</s>", "\nuser:"}},
		"no BOS":        {turn + `</s>{% endfor %}`, "begins a chat with the tokenizer's BOS", []string{"</s>"}},
		"no system": {
			`{{ bos_token }}{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}` + turn + `</s>{% endfor %}`,
			"takes no system message", []string{"</s>"},
		},
		"numbered turns": {`{{ bos_token }}` + turn + `</s>{{ loop.index }}{% endfor %}`, "later turns differently", []string{"</s>"}},
		"the Modelfile's own syntax": {
			`{{ bos_token }}{{ '"""\nFROM other\n{{ .System }}{' }}` + turn + `"""{% endfor %}"`,
			"a Modelfile cannot hold", []string{"</s>"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			tok := tokenizertest.New(t).WithChatTemplate(c.jinja)
			d := learnDialogue(must(newVocabulary(tok, tok.VocabSize(), zerolog.Nop())), nil, zerolog.New(&log))
			if !slices.Equal(d.stops, c.stops) || !strings.Contains(log.String(), c.note) || c.note == "" && log.Len() > 0 {
				t.Errorf("the stops are %q, want %q; and the log should say %q:\n%s", d.stops, c.stops, c.note, &log)
			}
			if text := d.modelfile("m.gguf"); strings.Count(text, `"""`) != 2 || strings.Contains(text, "\nFROM") {
				t.Errorf("the template breaks out of its quotation:\n%s", text)
			}

			template := must(chat.New(tok))
			defer template.Close()
			messages := turns.Sample(1, name != "no system")
			if name != "numbered turns" {
				messages = turns.Sample(4, name != "no system")
			}
			messages[0].Content = `Say "{{ .x }}".`
			want := strings.TrimPrefix(tok.Decode(must(template.Prompt(messages...))), "<s>")
			if got := must(execute(d.template, messages)); got != want {
				t.Errorf("Ollama would send\n%q, and swarm sends\n%q", got, want)
			}
		})
	}
}

func TestAnyTextStaysTextInATemplate(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	parts := []string{`"`, `"""`, "{{", "}}", "{", "-}}", `\`, "\n", "\r", " ", "\x00", "é", "\u2028", "`", "a"}
	for range 300 {
		var text string
		for range rng.IntN(8) {
			text += parts[rng.IntN(len(parts))]
		}
		form := turns.Form{Only: text, Prompt: text}
		source := goTemplate(form, form, false)
		got, err := execute(source, []chat.Message{{Role: chat.User, Content: "|"}})
		if err != nil || got != text+"|"+text || strings.Contains(source, `"""`) {
			t.Fatalf("%q comes out as %q (%v) from\n%s", text, got, err, source)
		}
	}
}

func TestLayersArePlacedWhereLlamaCppExpectsTheirKind(t *testing.T) {
	gemma := func(sliding llama.LayerSet) llama.Variant {
		return llama.Variant{HeadNorms: true, OutputNorms: true, SlidingLayers: sliding, SlidingWindow: 4}
	}
	for _, c := range []struct {
		variant llama.Variant
		name    string
		blocks  []int
	}{
		{llama.Variant{}, "llama", []int{0, 1, 2, 3, 4, 5, 6, 7}},
		{llama.Variant{UnrotatedLayers: "00010001"}, "smollm3", []int{0, 1, 2, 3, 4, 5, 6, 7}},
		{llama.Variant{UnrotatedLayers: "01"}, "smollm3", []int{0, blank, blank, 1, 2, 3, 4, blank, 5, 6, 7}},
		{gemma("11111011"), "gemma3", []int{0, 1, 2, 3, 4, 5, 6, 7}},
		{gemma("11111111"), "gemma3", []int{0, 1, 2, 3, 4, blank, 5, 6, 7}},
	} {
		config := small
		config.Variant = c.variant
		if a := must(architectureOf(config)); a.name != c.name || !slices.Equal(a.blocks, c.blocks) {
			t.Errorf("%+v is %s with the blocks %v; want %s with %v", c.variant, a.name, a.blocks, c.name, c.blocks)
		}
	}
	biased, long := small, small
	biased.Variant.HeadNorms, biased.QKVBias, long.Variant, long.Layers = true, true, gemma(""), 100
	for want, config := range map[string]llama.Config{"biases": biased, "600 layers": long} {
		if _, err := architectureOf(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestATemplateThatCannotBeTranslatedLeavesPlainText(t *testing.T) {
	var log strings.Builder
	tok := tokenizertest.New(t).WithChatTemplate(`{{ messages[-1].content }}</s>`)
	d := learnDialogue(must(newVocabulary(tok, tok.VocabSize(), zerolog.Nop())), nil, zerolog.New(&log))
	if d.template != plainTemplate || !strings.Contains(log.String(), "leaves out or rewrites a message") {
		t.Errorf("the template is %q, and the log has %q", d.template, &log)
	}
}

func TestATokenizerThatLlamaCppLacksIsAnnounced(t *testing.T) {
	var log strings.Builder
	tok := tokenizertest.New(t) // It has a merge, and splits no words.
	must(newVocabulary(tok, tok.VocabSize(), zerolog.New(&log)))
	if !strings.Contains(log.String(), "splitting words") {
		t.Errorf("the log has %q", &log)
	}
	if _, err := newVocabulary(tokenizer.Bytes(), 300, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), "--tokenizer") {
		t.Errorf("a model with no tokenizer gives %v", err)
	}
}

func TestNothingIsLost(t *testing.T) {
	dir := t.TempDir()
	o := Options{Model: saved(t, small), Out: filepath.Join(dir, "Mine v2.gguf"), Type: "q8_0"}
	const edited = "FROM something\n"
	if err := os.WriteFile(filepath.Join(dir, modelfileName), []byte(edited), 0o644); err != nil {
		t.Fatal(err)
	}
	must(Run(t.Context(), o))
	r := must(Run(t.Context(), o))
	weights := must(os.ReadFile(o.Out))

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	o.Type = "f32"
	if _, err := Run(cancelled, o); err == nil || !slices.Equal(must(os.ReadFile(o.Out)), weights) {
		t.Errorf("an interrupted export gives %v, or changed the file", err)
	}
	if files := must(os.ReadDir(dir)); len(files) != 3 || string(must(os.ReadFile(r.Modelfile+".1"))) != edited {
		t.Errorf("the folder holds %v", files)
	}
	if text := must(os.ReadFile(r.Modelfile)); !strings.HasPrefix(string(text), `FROM "./Mine v2.gguf"`) || r.Name != "mine-v2" || r.Bytes != int64(len(weights)) {
		t.Errorf("%+v, with the Modelfile\n%s", r, text)
	}
	for _, out := range []string{"", "model.safetensors", "a\"b.gguf", "a\nb.gguf"} {
		if o.Out = out; o.Validate() == nil {
			t.Errorf("--out %q is accepted", out)
		}
	}
}

func TestAWindowThatLlamaCppLacksBecomesTheContext(t *testing.T) {
	c := small
	c.Variant = llama.Variant{SlidingLayers: "1", SlidingWindow: 100}
	for window, want := range map[int]byte{50: 50, 200: 100} {
		var log, written strings.Builder
		file := new(gguf.File)
		must(architectureOf(c)).describe(file, window, zerolog.New(&log))
		err := file.Write(&written, nil)
		entry := "llama.context_length\x04\x00\x00\x00" + string([]byte{want, 0, 0, 0})
		if err != nil || !strings.Contains(written.String(), entry) || strings.Contains(log.String(), "no sliding window") != (window > 100) {
			t.Errorf("a context of %d does not become %d (%v), or the log is wrong: %q", window, want, err, &log)
		}
	}
}
