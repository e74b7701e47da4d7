package job

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/raw"
)

const (
	// A writing has at most this many tokens, of a model that reads bytes and of any other.
	byteTokens, wordTokens = 200, 64

	// A text's prompt is its first few tokens. A chat's is all before its first answer, and
	// is looked for among the first few held-out samples.
	textPrompt  = 16
	triedPrompt = 16

	// temperature keeps a small model from writing one word for ever. Chats get the likeliest answer.
	temperature = 0.7
)

// Writes reports whether the job's model is one that Write can run.
func (j *Job) Writes() bool {
	return j.Spec.Llama != nil && j.tokenizer != nil && j.Eval != nil && j.Eval.Len() > 0
}

// Write has the model, with those trained weights, go on from the start of a held-out sample. The
// prompt and the random draws are the same each time. If ctx ends, it returns what it has so far.
func (j *Job) Write(ctx context.Context, weights []float32) (prompt, text string, err error) {
	given, err := j.prompt()
	if err != nil {
		return "", "", err
	}
	tensors, err := j.tensors(weights)
	if err != nil {
		return "", "", err
	}
	most := wordTokens
	if j.Spec.Llama.Vocab < 512 {
		most = byteTokens
	}
	most = min(most, j.Spec.Llama.Context-len(given))
	decoder, err := llama.NewDecoder(*j.Spec.Llama, tensors, llama.DecoderOptions{Threads: 1, MaxTokens: len(given) + most})
	if err != nil {
		return "", "", err
	}

	random, stream, noise := rand.New(rand.NewPCG(1, 2)), j.tokenizer.NewStream(given), temperature
	if j.data.Chats {
		noise = 0
	}
	for next := given; most > 0 && ctx.Err() == nil; most-- {
		logits, err := decoder.Feed(next)
		if err != nil {
			return "", "", err
		}
		id := draw(logits[:min(len(logits), j.tokenizer.VocabSize())], noise, random)
		if id == j.tokenizer.EOS() || slices.Contains(j.endOfTurn, id) {
			break
		}
		text, next = text+stream.Next(id), []int32{id}
	}
	return j.tokenizer.Decode(given), text + stream.Flush(), nil
}

// prompt returns the tokens that a writing goes on from, which leave room for it in the context.
func (j *Job) prompt() (tokens []int32, err error) {
	room := max(j.Spec.Llama.Context*3/4, 1)
	for n := range min(j.Eval.Len(), triedPrompt) {
		var sample engine.Sample
		record, err := j.Eval.Append(nil, n)
		if err == nil {
			err = j.Spec.Format.Decode(&sample, record)
		}
		if err != nil {
			return nil, err
		}
		length := min(textPrompt, max(len(sample.Tokens)/4, 1))
		if j.data.Chats && sample.Scored != nil {
			length = 1 + max(slices.Index(sample.Scored[1:], true), 0)
		}
		tokens = sample.Tokens[max(0, length-room):length]
		if length <= room {
			break
		}
	}
	return tokens, nil
}

// tensors finds each of the model's by name: a trained one in weights, and a frozen one in its folder.
func (j *Job) tensors(weights []float32) (func(name string) ([]byte, engine.DType), error) {
	layout, trained := j.Spec.Layout(), make(map[string][]byte)
	for i, span := range layout.Spans() {
		if layout[i].Role == engine.Trained {
			trained[layout[i].Name] = raw.Bytes(weights[span.Start:span.End])
		}
	}
	frozen := func(string) ([]byte, engine.DType) { return nil, "" }
	if layout.Len(engine.Frozen) > 0 {
		var err error
		frozen, err = j.folder.Map()
		if err != nil {
			return nil, err
		}
	}
	return func(name string) ([]byte, engine.DType) {
		if data, ok := trained[name]; ok {
			return data, engine.F32
		}
		return frozen(name)
	}, nil
}

// draw picks a token with the probability that its logit gives at a temperature, by adding Gumbel noise.
func draw(logits []float32, temperature float64, random *rand.Rand) (id int32) {
	top := math.Inf(-1)
	for i, logit := range logits {
		score := float64(logit)
		if temperature > 0 {
			score -= temperature * math.Log(random.ExpFloat64())
		}
		if score > top {
			id, top = int32(i), score
		}
	}
	return id
}
