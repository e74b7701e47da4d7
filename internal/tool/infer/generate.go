package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/data/chat"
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
	g, err := openGenerator(o)
	if err != nil {
		return err
	}
	defer g.close()
	prompt, err := g.prompt(o.Prompt)
	if err != nil {
		return err
	}
	size := min(g.folder.Window, len(prompt)+min(o.Tokens, maxAnswerCache))
	if len(prompt) > size {
		o.Log.Warn().Msgf("the prompt has %d tokens, and the model sees only the last %d", len(prompt), size)
	}
	if err := g.load(size, "give fewer --tokens"); err != nil {
		return err
	}
	if o.Chat {
		_, err := g.answer(ctx, w, prompt)
		return err
	}
	out := printer{w: w, terminal: o.Terminal}
	if err := out.print(o.Prompt); err != nil {
		return err
	}
	_, err = g.write(ctx, prompt, g.tok.NewStream(prompt), out.print)
	return cmp.Or(err, out.finish())
}

// prompt returns the tokens that a text, or a chat's first message, begins as.
func (g *generator) prompt(text string) ([]int32, error) {
	if g.Chat { // The template writes the BOS, if the model is to have one.
		return g.template.Prompt(append(g.opening(), chat.Message{Role: chat.User, Content: text})...)
	}
	tokens := g.tok.Encode(text)
	if prefix := g.tok.Prefix(); !hasPrefix(tokens, prefix) {
		tokens = append(prefix, tokens...)
	}
	switch {
	case len(tokens) > 0:
		return tokens, nil
	case g.tok.EOS() >= 0: // A text begins where another has ended.
		return []int32{g.tok.EOS()}, nil
	}
	return g.tok.Encode("\n"), nil
}

// opening returns the messages that come before the user's first.
func (g *generator) opening() []chat.Message {
	if g.System == "" {
		return nil
	}
	return []chat.Message{{Role: chat.System, Content: g.System}}
}

func hasPrefix(ids, prefix []int32) bool {
	return len(ids) >= len(prefix) && slices.Equal(ids[:len(prefix)], prefix)
}
