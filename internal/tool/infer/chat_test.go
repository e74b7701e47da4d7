package infer

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/job"
)

// untrained returns a model with random weights, whose every answer depends on all that it has seen.
func untrained(t *testing.T) string {
	const line = `{"messages": [{"role": "user", "content": "?"}, {"role": "assistant", "content": "Yes"}]}` + "\n"
	data := write(t, "chats.jsonl", line+line)
	return filepath.Join(train(t, job.Options{Model: "llama-tiny", Width: 16, Heads: 2, Layers: 1, Context: 400, Data: data}, 0, 0), "model")
}

// A counter is a decoder that counts the tokens that it computes.
type counter struct {
	decoder
	fed int
}

func (c *counter) Feed(tokens []int32) ([]float32, error) {
	c.fed += len(tokens)
	return c.decoder.Feed(tokens)
}

func newConversation(t *testing.T, o GenerateOptions, size int) *conversation {
	o.Chat = true
	g := must(openGenerator(o))
	t.Cleanup(g.close)
	if err := g.load(size, ""); err != nil {
		t.Fatal(err)
	}
	return &conversation{generator: g}
}

func TestAChatComputesOnlyWhatIsNew(t *testing.T) {
	o := GenerateOptions{Model: untrained(t), System: "Be brief.", Tokens: 3}
	c := newConversation(t, o, 400)
	count := &counter{decoder: c.text.decoder}
	c.text.decoder = count
	for _, message := range []string{"One", "Two", "Three"} {
		if err := c.reply(t.Context(), io.Discard, message); err != nil {
			t.Fatal(err)
		}
	}
	c.history = append(c.history, chat.Message{Role: chat.User, Content: "Four"})
	prompt := must(c.fit())
	got := slices.Clone(must(c.text.feed(t.Context(), c.text.rewind(prompt))))
	if count.fed > len(prompt)+3*o.Tokens {
		t.Errorf("a chat of %d tokens took %d forward passes", len(prompt), count.fed)
	}
	want := must(newConversation(t, o, 400).text.feed(t.Context(), prompt))
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return max(a-b, b-a) < 1e-5 }) {
		t.Errorf("the cache gives logits %v, and a fresh start %v", got[:4], want[:4])
	}
	if text := c.tok.Decode(prompt); strings.Count(text, "assistant") != 4 || !strings.Contains(text, "Be brief.") || !strings.Contains(text, "One") {
		t.Errorf("the fourth prompt is %q", text)
	}
}

func TestALongChatForgetsItsOldestTurns(t *testing.T) {
	var log strings.Builder
	c := newConversation(t, GenerateOptions{Model: untrained(t), System: "Be brief.", Tokens: 2, Log: zerolog.New(&log)}, 240)
	for _, message := range []string{"One", "Two", "Three", "Four", "Five", "Six"} {
		if err := c.reply(t.Context(), io.Discard, message); err != nil {
			t.Fatal(err)
		}
	}
	seen := c.tok.Decode(c.text.tokens)
	for word, want := range map[string]bool{"Be brief.": true, "One": false, "Five": true, "Six": true} {
		if strings.Contains(seen, word) != want {
			t.Errorf("the model sees %q; want %q there: %v", seen, word, want)
		}
	}
	if n := strings.Count(log.String(), "forgets its oldest turns"); n != 1 {
		t.Errorf("the user was told %d times:\n%s", n, &log)
	}
}

func TestAnswerPrinter(t *testing.T) {
	for _, c := range []struct {
		pieces       []string
		shown, words string
	}{
		{[]string{"<think>", "\n\n", "</th", "ink>", "\n\n", "Yes", " <think></think>"}, "Yes <think></think>\n", "<think>\n\n</think>\n\nYes <think></think>"},
		{[]string{"<think>", "Hm", "</think>", "No"}, "<think>Hm</think>No\n", "<think>Hm</think>No"},
		{[]string{"<", "t"}, "<t\n", "<t"},
		{[]string{"a <| b", "<|", "im_start|>user"}, "a <| b\n", "a <| b"},
		{[]string{"Cut", "<|i"}, "Cut\n", "Cut"},
		{[]string{"1 <"}, "1 <\n", "1 <"},
	} {
		var out strings.Builder
		p := answerPrinter{printer: printer{w: &out, stop: "<|im"}}
		for _, piece := range c.pieces {
			if p.print(piece) != nil {
				break
			}
		}
		if err := p.finish(); err != nil || out.String() != c.shown || p.words() != c.words {
			t.Errorf("%q shows %q and keeps %q (%v); want %q and %q", c.pieces, out.String(), p.words(), err, c.shown, c.words)
		}
	}
}

func readMessages(input string) (messages []string, err error) {
	r := newMessageReader(strings.NewReader(input), nil)
	for {
		message, err := r.next()
		if errors.Is(err, io.EOF) {
			return messages, nil
		} else if err != nil {
			return messages, err
		}
		messages = append(messages, message)
	}
}

func TestMessagesAreLinesOrQuoted(t *testing.T) {
	got, err := readMessages("one\r\n\"\"\"two\n\n  lines\"\"\"\n\"\"\"three\"\"\"\nsay \"\"\"\n\"\"\"\nnever closed")
	if want := []string{"one", "two\n\n  lines", "three", `say """`, "never closed"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, long := range []string{strings.Repeat("x", maxInputBytes+1), quotes + strings.Repeat(strings.Repeat("x", 1023)+"\n", maxInputBytes>>10+1)} {
		if _, err := readMessages(long); !errors.Is(err, errLongInput) {
			t.Errorf("a long message gives %v", err)
		}
		if _, err := ReadPrompt(t.Context(), strings.NewReader(long)); !errors.Is(err, errLongInput) {
			t.Errorf("a long prompt gives %v", err)
		}
	}
}

func TestWaitingForInputCanBeInterrupted(t *testing.T) {
	silent, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ReadPrompt(ctx, silent); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add("one\n\"\"\"two\nlines\"\"\"\r\n\"\"\"")
	f.Fuzz(func(t *testing.T, input string) {
		messages, _ := readMessages(input)
		kept := strings.NewReplacer(`"`, "", "\n", "", "\r", "")
		if got := strings.Join(messages, ""); len(input) < maxInputBytes && kept.Replace(got) != kept.Replace(input) {
			t.Errorf("%q is read as %q", input, messages)
		}
	})
}
