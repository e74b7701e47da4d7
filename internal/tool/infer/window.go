package infer

import (
	"context"
	"slices"
)

// feedTokens is how much of a prompt is fed between checks for cancellation.
const feedTokens = 256

// A decoder holds the keys and values of the tokens that it has been fed.
type decoder interface {
	Feed(tokens []int32) (lastLogits []float32, err error)
	Rewind(tokens int)
}

// A window feeds a text of any length to a decoder with room for size tokens.
// When it is full it starts again from the latter half of the text, so that a
// token costs two forward passes on average, and not size.
type window struct {
	decoder decoder
	size    int
	pinned  int     // how many of the first tokens always stay: the BOS
	tokens  []int32 // those in the decoder
}

// rewind keeps what the window shares with the start of a text, and returns the rest
// of the text. That is never empty, so that feeding it gives logits.
func (w *window) rewind(text []int32) []int32 {
	shared := 0
	for shared < min(len(w.tokens), len(text)-1) && w.tokens[shared] == text[shared] {
		shared++
	}
	w.tokens = w.tokens[:shared]
	w.decoder.Rewind(shared)
	return text[shared:]
}

// feed returns the logits of the token that follows more.
func (w *window) feed(ctx context.Context, more []int32) (logits []float32, err error) {
	w.tokens = append(w.tokens, more...)
	if len(w.tokens) > w.size {
		pinned := min(w.pinned, w.size-1)
		room := w.size - pinned
		keep := min(room, max(room/2, len(more)))
		w.tokens = slices.Delete(w.tokens, pinned, len(w.tokens)-keep)
		w.decoder.Rewind(0)
		more = w.tokens
	}
	for piece := range slices.Chunk(more, feedTokens) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		logits, err = w.decoder.Feed(piece)
		if err != nil {
			return nil, err
		}
	}
	return logits, nil
}
