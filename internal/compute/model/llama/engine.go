package llama

import (
	"fmt"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// Options say how an engine may use the machine.
type Options struct {
	Threads int
	Batch   int // the most samples to hold activations for

	// MemoryBudget, if not zero, is the bytes that the engine and its frozen
	// weights should fit in. To get there it works in fewer lanes and smaller
	// passes, recomputes activations and takes the loss in smaller pieces. If all
	// that is not enough it runs as small as it can: mapped pages can be evicted.
	MemoryBudget int64

	// Rounded makes training round the factors of its products to 16 bits, which
	// is faster on many CPUs. Evaluation stays in float32.
	Rounded bool

	// Compact keeps activations for the backward pass in 8 or 16 bits, unless the model is small.
	Compact bool

	// The frozen tensors are read in place: from Tensor, as in [NewDecoder], or else from Frozen.
	// That is packed as Layout.Spans says or, if Quantized, as [nn.Quantize] writes it.
	Frozen    []byte
	Quantized bool
	Tensor    func(name string) (data []byte, dtype engine.DType)

	Trace *optrace.Trace
}

// An Engine trains and evaluates a model. It implements [engine.Engine].
type Engine struct{ *nn.Runner }

// New returns an engine whose trained weights are all zero.
func New(cfg Config, o Options) (*Engine, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	layout := cfg.Layout()
	plan := cfg.plan(layout, o)
	need := cfg.bytes(layout, plan)
	if err := checkAddressable(need); err != nil {
		return nil, err
	}
	source, err := o.source(layout)
	if err != nil {
		return nil, err
	}
	arena := nn.NewArena(need)
	params, err := nn.NewParams(arena, layout, source)
	if err != nil {
		return nil, err
	}
	m := &trainer{cfg.newNetwork(arena, params, plan.Plan), cfg.newLanes(arena, plan)}
	fillAngles(m.lanes[0].angles, cfg.frequencies(), 0, cfg.Context)
	return &Engine{nn.NewRunner(arena, m, params, plan.Plan, o.Trace)}, nil
}

func (o Options) source(layout engine.Layout) (nn.Source, error) {
	switch {
	case o.Tensor != nil:
		return o.Tensor, nil
	case o.Quantized:
		return nn.Quantized(layout, o.Frozen)
	}
	return nn.Packed(layout, o.Frozen)
}

func checkAddressable(bytes int64) error {
	if bytes > maxBytes {
		return fmt.Errorf("the model needs %d bytes, and this machine's limit is %d; use a shorter context or a smaller model", bytes, int64(maxBytes))
	}
	return nil
}

// trainer implements [nn.Model].
type trainer struct {
	*network
	lanes []*workspace
}

func (m *trainer) Rows(s *engine.Sample) (int, error) {
	switch {
	case len(s.Tokens) > m.Context+1:
		return 0, fmt.Errorf("it has %d tokens; a context of %d takes %d", len(s.Tokens), m.Context, m.Context+1)
	case s.Scored != nil && len(s.Scored) != len(s.Tokens):
		return 0, fmt.Errorf("it has %d tokens, but a mask for %d", len(s.Tokens), len(s.Scored))
	}
	return lastScored(s), m.checkTokens(s.Tokens)
}

func (c Config) checkTokens(tokens []int32) error {
	for _, token := range tokens {
		if token < 0 || int(token) >= c.Vocab {
			return fmt.Errorf("token %d is outside the model's vocabulary of %d; is the tokenizer the model's own?", token, c.Vocab)
		}
	}
	return nil
}

// lastScored returns the index of the last token to predict, or 0 if there is
// none. The tokens before it are all the input that matters.
func lastScored(s *engine.Sample) int {
	i := max(len(s.Tokens)-1, 0)
	for i > 0 && s.Scored != nil && !s.Scored[i] {
		i--
	}
	return i
}

func (m *trainer) Pass(t *nn.Thread, samples []*engine.Sample) {
	w := m.lanes[t.Group]
	if t.Rank == 0 {
		w.begin()
		for _, s := range samples {
			rows := lastScored(s)
			for i := range rows {
				if s.Scored == nil || s.Scored[i+1] {
					w.targets = append(w.targets, target{len(w.tokens) + i, int(s.Tokens[i+1])})
				}
			}
			w.add(s.Tokens[:rows])
		}
	}
	t.Sync()
	m.forward(t, w)
	m.loss(t, w)
	if t.Train {
		m.backward(t, w)
	}
	t.Sync() // the next pass rewrites w's lists
}
