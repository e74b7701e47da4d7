package stepprofile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/optrace"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/store/modeldir"
)

const promptSentence = "The machines in the cupboard were small, but there were many of them. "

// A writer is a model that is ready to generate.
type writer struct {
	tensor    func(name string) ([]byte, engine.DType)
	tokenizer *tokenizer.Tokenizer
}

// generate times whole answers: a prompt at once, and then a token at a time.
func (s *session) generate(ctx context.Context) error {
	var folder *modeldir.Folder
	if s.Folder != "" {
		var err error
		folder, err = modeldir.Open(s.Folder)
		if err != nil {
			return err
		}
		defer folder.Close()
	}
	w, err := s.newWriter(folder)
	if err != nil {
		return err
	}
	trace := optrace.New()
	d, err := llama.NewDecoder(*s.Spec.Llama, w.tensor, llama.DecoderOptions{Threads: s.Threads, MaxTokens: s.PromptTokens + s.Tokens, Trace: trace})
	if err != nil {
		return err
	}

	// The phases are tabulated apart: the same product is compute-bound in one
	// and memory-bound in the other.
	var records []optrace.Record
	var prefill, decode time.Duration
	collect := func(phase string) {
		for _, record := range categorized(trace, false) {
			record.Op = phase + " " + record.Op
			records = append(records, record)
		}
		trace.Reset()
	}
	prompt, err := w.prompt(s.PromptTokens)
	if err != nil {
		return err
	}
	answer := func(tokens int) error {
		start := time.Now()
		trace.Start()
		d.Reset()
		ids := w.tokenizer.Encode(prompt)[:s.PromptTokens]
		text := w.tokenizer.NewStream(ids)
		trace.Lap("tokenize", optrace.NoLayer, tokenize, 0, int64(len(prompt)+4*len(ids)))
		logits, err := d.Feed(ids)
		prefill += time.Since(start)
		collect("prefill")

		start = time.Now()
		trace.Start()
		for i := 0; i < tokens && err == nil; i++ {
			id := int32(max(slices.Index(logits, slices.Max(logits)), 0))
			trace.Lap("pick token", optrace.NoLayer, serving, int64(len(logits)), 4*int64(len(logits)))
			piece := text.Next(id)
			trace.Lap("detokenize", optrace.NoLayer, tokenize, 0, int64(4+len(piece)))
			if err = ctx.Err(); err == nil {
				logits, err = d.Feed([]int32{id})
			}
		}
		decode += time.Since(start)
		collect("decode")
		records = merge(records)
		return err
	}
	if err := answer(1); err != nil { // brings the weights in from disk
		return err
	}
	records, prefill, decode = nil, 0, 0
	answers, _, err := s.repeat(func() error { return answer(s.Tokens) })
	if err != nil {
		return err
	}

	r := s.report
	r.Mode, r.PromptTokens, r.Tokens = generation, s.PromptTokens, s.Tokens
	r.PrefillTokensPerSecond = float64(answers*s.PromptTokens) / max(prefill, 1).Seconds()
	r.DecodeTokensPerSecond = float64(answers*s.Tokens) / max(decode, 1).Seconds()
	r.tabulate(records, answers, max(prefill+decode, 1))
	return nil
}

// newWriter maps the folder's weights, or makes some up if there are none.
func (s *session) newWriter(folder *modeldir.Folder) (w writer, err error) {
	switch {
	case folder != nil:
		w.tokenizer, err = folder.Tokenizer(s.Tokenizer, s.Log)
	case s.Tokenizer != "":
		w.tokenizer, err = tokenizer.Load(s.Tokenizer)
	default:
		w.tokenizer = tokenizer.Bytes()
	}
	if err != nil {
		return w, err
	}
	const remedy = "choose a smaller model or fewer --tokens"
	c := s.Spec.Llama
	cache := c.DecoderMemory(llama.DecoderOptions{Threads: s.Threads, MaxTokens: s.PromptTokens + s.Tokens})
	if folder != nil && folder.HasWeights() {
		w.tensor, err = folder.Map()
		if err != nil {
			return w, err
		}
		_, s.report.Weights = w.tensor(folder.Layout()[0].Name)
		return w, s.needs(cache, s.report.Parameters*int64(s.report.Weights.Size()), remedy)
	}
	if err := s.needs(cache+4*s.report.Parameters, 0, remedy); err != nil {
		return w, err
	}
	layout := c.Layout()
	weights := make([]float32, layout.Len(engine.Trained))
	c.Init(weights, 1)
	tensors := make(map[string][]byte)
	for i, span := range layout.Spans() {
		tensors[layout[i].Name] = raw.Bytes(weights[span.Start:span.End])
	}
	w.tensor = func(name string) ([]byte, engine.DType) { return tensors[name], engine.F32 }
	s.report.Weights = engine.F32
	return w, nil
}

// prompt returns a text of n tokens or a few more.
func (w writer) prompt(n int) (string, error) {
	for sentences := 1; sentences <= 2*n; sentences += 1 + sentences/16 {
		if text := strings.Repeat(promptSentence, sentences); len(w.tokenizer.Encode(text)) >= n {
			return text, nil
		}
	}
	return "", errors.New("the tokenizer has no tokens for the profiler's English prompt; name another with --tokenizer")
}
