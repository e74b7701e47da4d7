package infer

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// A sampler picks the next token from its logits.
type sampler struct {
	temperature float64 // zero: always the likeliest
	topP        float64 // from 0 to 1
	rng         *rand.Rand

	p          []float64
	candidates []int32
}

// pick returns false if the logits are not finite.
func (s *sampler) pick(logits []float32) (int32, bool) {
	if s.temperature == 0 {
		top := slices.Max(logits)
		return int32(slices.Index(logits, top)), math.Abs(float64(top)) <= math.MaxFloat32
	}
	s.p = slices.Grow(s.p[:0], len(logits))[:len(logits)]
	if !softmax(s.p, logits, s.temperature) {
		return 0, false
	}
	nucleus, mass := s.nucleus()
	draw := s.rng.Float64() * mass
	for _, id := range nucleus {
		draw -= s.p[id]
		if draw < 0 {
			return id, true
		}
	}
	return nucleus[len(nucleus)-1], true
}

// nucleus returns the fewest tokens whose probabilities reach topP, and their sum.
func (s *sampler) nucleus() (ids []int32, mass float64) {
	// Tokens below the floor together have less than 1-topP, so none is needed.
	// That leaves few of a large vocabulary to sort.
	floor := (1 - s.topP) / float64(2*len(s.p))
	s.candidates = s.candidates[:0]
	for id, p := range s.p {
		if p > floor {
			s.candidates = append(s.candidates, int32(id))
		}
	}
	if s.topP == 1 {
		return s.candidates, 1
	}
	slices.SortFunc(s.candidates, func(a, b int32) int { return cmp.Or(cmp.Compare(s.p[b], s.p[a]), cmp.Compare(a, b)) })
	for i, id := range s.candidates {
		mass += s.p[id]
		if mass >= s.topP {
			return s.candidates[:i+1], mass
		}
	}
	return s.candidates, mass
}

// softmax sets p from logits/temperature, and reports whether they were finite.
func softmax(p []float64, logits []float32, temperature float64) bool {
	top := float64(slices.Max(logits))
	var sum float64
	for i, logit := range logits {
		p[i] = math.Exp((float64(logit) - top) / temperature)
		sum += p[i]
	}
	for i := range p {
		p[i] /= sum
	}
	return !math.IsNaN(sum)
}
