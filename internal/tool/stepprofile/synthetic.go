package stepprofile

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job/modelspec"
)

// The time that a step takes does not depend on what its weights and samples
// mean, so the profiler makes them up and needs no data.

func initialize(s modelspec.Spec, weights []float32) {
	if s.Llama != nil {
		s.Llama.Init(weights, 1)
	} else {
		s.MLP.Init(weights, 1)
	}
}

// samples returns n full-size samples of noise.
func samples(s modelspec.Spec, n int) engine.Batch {
	random := rand.New(rand.NewPCG(1, 1))
	batch := make(engine.Batch, n)
	for i := range batch {
		sample := &batch[i]
		s.Format.Blank(sample)
		for k := range sample.Tokens {
			sample.Tokens[k] = random.Int32N(int32(s.Llama.Vocab))
		}
		for k := range sample.Features {
			sample.Features[k] = random.Float32()
		}
		if s.MLP != nil {
			sample.Label = random.Int32N(int32(s.MLP.Classes))
		}
	}
	return batch
}

// fillFrozen writes bfloat16 tensors: noise in matrices and ones in vectors.
func fillFrozen(layout engine.Layout, frozen []byte) {
	const period = 10007 // values; repeating them is quicker than drawing billions
	random := rand.New(rand.NewPCG(2, 2))
	var noise, ones []byte
	for range period {
		noise = binary.LittleEndian.AppendUint16(noise, uint16(math.Float32bits(0.02*float32(random.NormFloat64()))>>16))
		ones = binary.LittleEndian.AppendUint16(ones, uint16(math.Float32bits(1)>>16))
	}
	for i, span := range layout.Spans() {
		pattern := noise
		if len(layout[i].Shape) < 2 {
			pattern = ones
		}
		for at := span.Start; at < span.End && layout[i].Role == engine.Frozen; {
			at += copy(frozen[at:span.End], pattern)
		}
	}
}
