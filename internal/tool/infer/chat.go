package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/chat"
)

// DefaultChatContext caps how much of a conversation a model sees unless told otherwise.
const DefaultChatContext = 8192

// The lines of a chat's input that are not messages.
const (
	clearCommand = "/clear"
	byeCommand   = "/bye"
)

// ChatOptions say how to hold a conversation. Prompt and Chat are ignored.
type ChatOptions struct {
	GenerateOptions
	Context int       // the most tokens that the model sees; zero: as it was trained, up to DefaultChatContext
	Cues    io.Writer // It gets what a person at a terminal needs to see, and is nil if there is none.
}

// Chat answers each message of in as it comes, until in ends.
func Chat(ctx context.Context, in io.Reader, w io.Writer, o ChatOptions) error {
	o.Chat = true
	if err := o.Validate(); err != nil {
		return err
	}
	g, err := openGenerator(o.GenerateOptions)
	if err != nil {
		return err
	}
	defer g.close()
	g.folder.CheckContext(o.Context, o.Log)
	if err := g.load(cmp.Or(o.Context, min(g.folder.Window, DefaultChatContext)), "give a smaller --context"); err != nil {
		return err
	}
	input, c := newMessageReader(in, o.Cues), conversation{generator: g}
	input.cue(fmt.Sprintf("Type a message, or several lines between %s. %s forgets the chat; %s or Ctrl-D ends it.\n", quotes, clearCommand, byeCommand))
	for {
		message, err := interruptible(ctx, input.next)
		switch command := strings.TrimSpace(message); {
		case errors.Is(err, io.EOF) || command == byeCommand:
			return nil
		case err != nil:
			return err
		case command == clearCommand:
			c.history = nil
		case command != "":
			if err := c.reply(ctx, w, message); err != nil {
				return err
			}
		}
	}
}

// A conversation is a generator with the turns that it remembers.
type conversation struct {
	*generator
	history []chat.Message // questions and their answers, without the system message
	forgets bool           // The user has been told that the chat has outgrown the context.
}

func (c *conversation) reply(ctx context.Context, w io.Writer, message string) error {
	c.history = append(c.history, chat.Message{Role: chat.User, Content: message})
	prompt, err := c.fit()
	if err != nil {
		return err
	}
	words, err := c.answer(ctx, w, prompt)
	c.history = append(c.history, chat.Message{Role: chat.Assistant, Content: words})
	return err
}

// fit returns the prompt for the next answer. If that leaves the answer too little
// of the context, the oldest turns are forgotten, and the system message stays.
func (c *conversation) fit() ([]int32, error) {
	size := c.text.size
	room := size - min(c.Tokens, size/4)
	for {
		prompt, err := c.template.Prompt(slices.Concat(c.opening(), c.history)...)
		if err != nil {
			return nil, err
		}
		if len(prompt) <= room || len(c.history) == 1 {
			if len(prompt) > size {
				c.Log.Warn().Msgf("the message makes a prompt of %d tokens, and the model sees only the last %d", len(prompt), size)
			}
			return prompt, nil
		}
		if !c.forgets {
			c.Log.Warn().Msgf("the chat has outgrown the context of %d tokens, so from now on the model forgets its oldest turns", size)
			c.forgets = true
		}
		// The whole cache has to be computed again, so a quarter of the turns go at once.
		exchanges := len(c.history) / 2
		c.history = c.history[2*max(exchanges/4, 1):]
	}
}
