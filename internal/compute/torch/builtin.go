package torch

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/compute/raw"
)

// The built-in models' samples are checked here: on a GPU, an index out of
// range would be the end of the child.

// unscored is the target of padding, and of a token that the loss leaves out.
const unscored = -1

// appendText appends a batch as llama.py reads it: for each sample a row of
// inputs and a row of targets, all as long as the longest.
func appendText(dst []byte, c *llama.Config, batch engine.Batch) ([]byte, error) {
	length := 1
	for _, s := range batch {
		if len(s.Tokens) > c.Context+1 {
			return dst, fmt.Errorf("sample %d has %d tokens; the context allows %d", s.Number, len(s.Tokens), c.Context+1)
		}
		if s.Scored != nil && len(s.Scored) != len(s.Tokens) {
			return dst, fmt.Errorf("sample %d has %d tokens and a mask of %d", s.Number, len(s.Tokens), len(s.Scored))
		}
		for _, token := range s.Tokens {
			if token < 0 || int(token) >= c.Vocab {
				return dst, fmt.Errorf("sample %d has token %d; the vocabulary has %d", s.Number, token, c.Vocab)
			}
		}
		length = max(length, len(s.Tokens)-1)
	}
	inputs, targets := make([]int32, length), make([]int32, length)
	for _, s := range batch {
		clear(inputs[copy(inputs, s.Tokens):])
		for i := range targets {
			targets[i] = unscored
			if next := i + 1; next < len(s.Tokens) && (s.Scored == nil || s.Scored[next]) {
				targets[i] = s.Tokens[next]
			}
		}
		dst = append(append(dst, raw.Bytes(inputs)...), raw.Bytes(targets)...)
	}
	return dst, nil
}

// appendRows appends a batch as mlp.py reads it: all labels, then all features.
func appendRows(dst []byte, c *mlp.Config, batch engine.Batch) ([]byte, error) {
	for _, s := range batch {
		if len(s.Features) != c.Inputs {
			return dst, fmt.Errorf("sample %d has %d features; the model takes %d", s.Number, len(s.Features), c.Inputs)
		}
		if s.Label < 0 || int(s.Label) >= c.Classes {
			return dst, fmt.Errorf("sample %d has label %d; the model has %d classes", s.Number, s.Label, c.Classes)
		}
		label := uint32(s.Label)
		if c.Target != nil {
			label = math.Float32bits(s.Target)
		}
		dst = binary.LittleEndian.AppendUint32(dst, label)
	}
	for _, s := range batch {
		dst = append(dst, raw.Bytes(s.Features)...)
	}
	return dst, nil
}
