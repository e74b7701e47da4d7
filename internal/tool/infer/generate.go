package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/store/modeldir"
)

// maxAnswerCache caps the room in the key-value cache beyond the prompt, so
// that asking for a million tokens does not reserve gigabytes.
const maxAnswerCache = 8192

// GenerateOptions say what to write, and with which model.
type GenerateOptions struct {
	Model, Prompt string
	Tokenizer     string // instead of the model's own

	// Chat makes Prompt a user's message, after System if there is one.
	Chat   bool
	System string

	Tokens      int     // at most this many
	Temperature float64 // zero: always the likeliest token
	TopP        float64 // from zero, the likeliest token, to one, all of them
	Seed        uint64

	// Terminal leaves out the control characters that a terminal would obey.
	Terminal bool

	Threads int // zero: all cores
	Log     zerolog.Logger
}

// Validate checks the options that need no model.
func (o GenerateOptions) Validate() error {
	switch {
	case o.Tokens < 1:
		return fmt.Errorf("--tokens is %d; it must be 1 or more", o.Tokens)
	case !(o.Temperature >= 0) || math.IsInf(o.Temperature, 1):
		return fmt.Errorf("--temperature is %v; give 0 for the likeliest text, or a number near 1 for variety", o.Temperature)
	case !(o.TopP >= 0 && o.TopP <= 1):
		return fmt.Errorf("--top-p is %v; it must be a share from 0 to 1", o.TopP)
	case o.System != "" && !o.Chat:
		return errors.New("--system is part of a chat; add --chat")
	}
	return nil
}

// Generate writes the prompt and its continuation, or a chat's answer alone,
// as each token comes. It leaves out special tokens, and ends with a line end.
func Generate(ctx context.Context, w io.Writer, o GenerateOptions) error {
	if err := o.Validate(); err != nil {
		return err
	}
	f, err := openModel(o.Model)
	if err != nil {
		return err
	}
	defer f.Close()
	if f.Llama == nil {
		return fmt.Errorf("%s is a classifier, and generate is for language models; use 'swarm predict'", f.Dir)
	}
	tok, err := f.Tokenizer(o.Tokenizer, o.Log)
	if err != nil {
		return err
	}
	p, err := newPrompt(f, tok, o)
	if err != nil {
		return err
	}

	out := printer{w: w, stop: p.endText, terminal: o.Terminal}
	text := tok.NewStream(nil)
	if !o.Chat {
		text = tok.NewStream(p.tokens)
		if err := out.print(o.Prompt); err != nil {
			return err
		}
	}
	err = continuation(ctx, f, p, o, func(id int32) error {
		if tok.IsSpecial(id) {
			return nil
		}
		return out.print(text.Next(id))
	})
	if err == nil {
		err = out.print(text.Flush())
	}
	if errors.Is(err, errStopped) {
		err = nil
	}
	return cmp.Or(err, out.finish())
}

// A prompt is how a text begins, and what ends it.
type prompt struct {
	tokens  []int32
	pinned  int // see window
	ends    []int32
	endText string // the end of a turn, where the vocabulary has no token for it
}

func newPrompt(f *modeldir.Folder, tok *tokenizer.Tokenizer, o GenerateOptions) (prompt, error) {
	p := prompt{tokens: tok.Encode(o.Prompt), ends: append(slices.Clone(f.EOS), tok.EOS())}
	prefix := tok.Prefix()
	if o.Chat {
		template, err := chat.New(tok)
		if err != nil {
			return p, err
		}
		defer template.Close()
		messages := []chat.Message{{Role: chat.System, Content: o.System}, {Role: chat.User, Content: o.Prompt}}
		if o.System == "" {
			messages = messages[1:]
		}
		// The template writes the BOS, if the model is to have one.
		p.tokens, err = template.Prompt(messages...)
		if err != nil {
			return p, err
		}
		end := template.EndOfTurn()
		p.ends, p.endText = append(p.ends, end.ID), end.Text
	} else if !hasPrefix(p.tokens, prefix) {
		p.tokens = append(prefix, p.tokens...)
	}
	if hasPrefix(p.tokens, prefix) {
		p.pinned = len(prefix)
	}
	if len(p.tokens) == 0 { // a text begins where another has ended
		p.tokens = []int32{tok.EOS()}
		if tok.EOS() < 0 {
			p.tokens = tok.Encode("\n")
		}
	}
	return p, nil
}

func hasPrefix(ids, prefix []int32) bool {
	return len(ids) >= len(prefix) && slices.Equal(ids[:len(prefix)], prefix)
}

// continuation calls emit with each token that follows p, up to an end token.
func continuation(ctx context.Context, f *modeldir.Folder, p prompt, o GenerateOptions, emit func(int32) error) error {
	weights, err := f.Map()
	if err != nil {
		return err
	}
	size := min(f.Window, len(p.tokens)+min(o.Tokens, maxAnswerCache))
	if len(p.tokens) > size {
		o.Log.Warn().Msgf("the prompt has %d tokens, and the model sees only the last %d", len(p.tokens), size)
	}
	options := llama.DecoderOptions{Threads: allCores(o.Threads), MaxTokens: size}
	if err := checkUlimits(f, f.Llama.DecoderMemory(options), "give fewer --tokens"); err != nil {
		return err
	}
	d, err := llama.NewDecoder(*f.Llama, weights, options)
	if err != nil {
		return err
	}
	text := window{decoder: d, size: size, pinned: p.pinned}
	s := sampler{temperature: o.Temperature, topP: o.TopP, rng: rand.New(rand.NewPCG(o.Seed, 0))}
	next := p.tokens
	for range o.Tokens {
		logits, err := text.feed(ctx, next)
		if err != nil {
			return err
		}
		id, finite := s.pick(logits)
		if !finite {
			return errDiverged(f)
		}
		if slices.Contains(p.ends, id) {
			break
		}
		if err := emit(id); err != nil {
			return err
		}
		next = []int32{id}
	}
	return nil
}
