package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/data/turns"
	"github.com/swarm/swarm/internal/store/modeldir"
)

// A generator is a language model that continues one prompt after another. It computes
// only the part of each that differs from the text before.
type generator struct {
	GenerateOptions
	folder   *modeldir.Folder
	tok      *tokenizer.Tokenizer
	template *chat.Template // nil unless it chats

	ends []int32 // the tokens that end a text
	stop string  // the end of a turn, where that is plain text

	text    window // It has no decoder until load.
	sampler sampler
}

func openGenerator(o GenerateOptions) (*generator, error) {
	f, err := openModel(o.Model)
	if err != nil {
		return nil, err
	}
	g := &generator{GenerateOptions: o, folder: f, sampler: sampler{temperature: o.Temperature, topP: o.TopP, rng: rand.New(rand.NewPCG(o.Seed, 0))}}
	if err := g.readTokenizer(); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *generator) readTokenizer() (err error) {
	if g.folder.Llama == nil {
		return fmt.Errorf("%s is a classifier, and generate and chat are for language models; use 'swarm predict'", g.folder.Dir)
	}
	g.tok, err = g.folder.Tokenizer(g.Tokenizer, g.Log)
	if err != nil {
		return err
	}
	g.ends = append(slices.Clone(g.folder.EOS), g.tok.EOS())
	if !g.Chat {
		return nil
	}
	if g.tok.ChatTemplate() == "" {
		g.Log.Warn().Msgf("%s has no chat template, so messages are laid out as ChatML, which it may never have seen", g.folder.Dir)
	}
	g.template, err = chat.New(g.tok)
	if err != nil {
		return err
	}
	g.ends, g.stop = append(g.ends, g.template.EndOfTurn().ID), turns.Opening(turns.Stop(g.template, g.tok))
	return nil
}

// load maps the weights, and makes room for the keys and values of size tokens.
// Advice says how to ask for less memory.
func (g *generator) load(size int, advice string) error {
	weights, err := g.folder.Map()
	if err != nil {
		return err
	}
	options := llama.DecoderOptions{Threads: allCores(g.Threads), MaxTokens: size}
	if err := checkUlimits(g.folder, g.folder.Llama.DecoderMemory(options), advice); err != nil {
		return err
	}
	d, err := llama.NewDecoder(*g.folder.Llama, weights, options)
	g.text = window{decoder: d, size: size}
	return err
}

func (g *generator) close() {
	if g.template != nil {
		g.template.Close()
	}
	_ = g.folder.Close() // It was only read.
}

// continuation calls emit with each token that follows prompt, and reports whether
// an end token came before the limit.
func (g *generator) continuation(ctx context.Context, prompt []int32, emit func(int32) error) (ended bool, err error) {
	g.text.pinned = 0
	if prefix := g.tok.Prefix(); hasPrefix(prompt, prefix) {
		g.text.pinned = len(prefix)
	}
	next := g.text.rewind(prompt)
	for range g.Tokens {
		logits, err := g.text.feed(ctx, next)
		if err != nil {
			return false, err
		}
		id, finite := g.sampler.pick(logits)
		if !finite {
			return false, errDiverged(g.folder)
		}
		if slices.Contains(g.ends, id) {
			return true, nil
		}
		if err := emit(id); err != nil {
			return false, err
		}
		next = []int32{id}
	}
	return false, nil
}

// write is continuation as text, without special tokens. It also ends when show returns errStopped.
func (g *generator) write(ctx context.Context, prompt []int32, text *tokenizer.Stream, show func(string) error) (ended bool, err error) {
	ended, err = g.continuation(ctx, prompt, func(id int32) error {
		if g.tok.IsSpecial(id) {
			return nil
		}
		return show(text.Next(id))
	})
	if err == nil {
		err = show(text.Flush())
	}
	if errors.Is(err, errStopped) {
		return true, nil
	}
	return ended, err
}

// answer prints the assistant's turn, and returns its words.
func (g *generator) answer(ctx context.Context, w io.Writer, prompt []int32) (string, error) {
	out := answerPrinter{printer: printer{w: w, stop: g.stop, terminal: g.Terminal}}
	ended, err := g.write(ctx, prompt, g.tok.NewStream(nil), out.print)
	err = cmp.Or(err, out.finish())
	if err == nil && !ended {
		g.Log.Warn().Msgf("the answer was cut off at %d tokens; --tokens allows more", g.Tokens)
	}
	return out.words(), err
}
