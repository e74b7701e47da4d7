// Package synthetic makes up samples and frozen weights. The time that a step takes does
// not depend on what they mean, so whatever times an engine needs no data.
package synthetic

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/job/modelspec"
)

// Samples returns n full-size samples of noise.
func Samples(s modelspec.Spec, n int) engine.Batch {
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
		if s.Convnet != nil {
			kernel.Rescale(sample.Features, 255, 0)
		}
		if s.HasLabels() {
			sample.Label = random.Int32N(int32(s.Format.Classes))
		}
	}
	return batch
}

// FillFrozen writes bfloat16 tensors: noise in matrices and ones in vectors.
func FillFrozen(layout engine.Layout, frozen []byte) {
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
