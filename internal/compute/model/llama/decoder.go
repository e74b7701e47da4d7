package llama

import (
	"errors"
	"fmt"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// maxDecoderTokens keeps positions exact as float32.
const maxDecoderTokens = 1 << 24

// DecoderOptions say how a decoder may use the machine.
type DecoderOptions struct {
	Threads   int
	MaxTokens int // prompt and output together; zero means the model's Context
	Trace     *optrace.Trace
}

// A Decoder predicts the next token of one growing text, and keeps the keys and
// values of those before it. It is not safe for concurrent use.
type Decoder struct {
	network     *network
	w           *workspace
	frequencies [][]float32
	maxTokens   int
	solo        *nn.Solo
	trace       *optrace.Trace
	predict     bool // the pass in hand ends the input
}

// NewDecoder reads the model's tensors in place. They may be F32, F16 or BF16,
// each its own, and tensor returns nil data for a name that it lacks. A tied
// matrix may go by either of its names. If cfg has LoRA, its adapters are read too.
func NewDecoder(cfg Config, tensor func(name string) (data []byte, dtype engine.DType), o DecoderOptions) (*Decoder, error) {
	cfg.Inference, cfg.FrozenDType = cfg.LoRA == nil, engine.BF16
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	cfg.Inference = true
	layout := cfg.Layout()
	for i := range layout {
		layout[i].Role = engine.Frozen
	}
	if o.MaxTokens == 0 {
		o.MaxTokens = cfg.Context
	}
	if o.MaxTokens < 0 || o.MaxTokens > maxDecoderTokens {
		return nil, fmt.Errorf("a text of %d tokens was asked for; the limit is %d", o.MaxTokens, maxDecoderTokens)
	}
	if err := checkAddressable(cfg.DecoderMemory(o)); err != nil {
		return nil, err
	}
	arena := &nn.Arena{} // on small pages, the cache takes memory only as it fills
	params, err := nn.NewParams(arena, layout, tensor)
	if err != nil {
		return nil, err
	}
	d := &Decoder{
		network: cfg.newNetwork(arena, params, nn.Plan{Lanes: 1, PassRows: min(o.MaxTokens, passRows)}), w: cfg.newCache(arena, o),
		frequencies: cfg.frequencies(), maxTokens: o.MaxTokens, trace: o.Trace,
	}
	d.solo = nn.NewSolo(o.Threads, o.Trace, d.pass)
	return d, nil
}

// DecoderMemory returns the bytes that a decoder allocates for o.MaxTokens, which
// must be set. The weights are not included.
func (c Config) DecoderMemory(o DecoderOptions) int64 {
	c.Inference, c.FrozenDType = true, engine.BF16
	dry := &nn.Arena{Dry: true}
	c.newCache(dry, o)
	return dry.Bytes
}

// newCache returns a workspace with room for every layer's keys and values.
func (c Config) newCache(arena *nn.Arena, o DecoderOptions) *workspace {
	rows := min(o.MaxTokens, passRows)
	w := c.newWorkspace(arena, rows, 1, c.Vocab)
	w.cached, w.shared = true, c.newShared(arena, o.Threads, rows, o.MaxTokens)
	for i := range w.layers {
		a := &w.layers[i]
		a.k, a.v = arena.Matrix(o.MaxTokens, a.k.Cols), arena.Matrix(o.MaxTokens, a.v.Cols)
	}
	return w
}

// Feed appends tokens to the text and returns the logits of the token after
// them. They are the caller's to change until the next call. After an error the
// text is as it was.
func (d *Decoder) Feed(tokens []int32) (lastLogits []float32, err error) {
	d.trace.Start()
	w := d.w
	if len(tokens) == 0 {
		return nil, errors.New("there is nothing to continue; give at least one token")
	}
	if len(tokens) > d.maxTokens-w.past {
		return nil, fmt.Errorf("the text would have %d tokens, and the limit is %d", w.past+len(tokens), d.maxTokens)
	}
	if err := d.network.checkTokens(tokens); err != nil {
		return nil, err
	}
	end := w.past + len(tokens)
	for chunk := range slices.Chunk(tokens, w.stream.Rows) {
		w.begin()
		w.add(chunk)
		fillAngles(w.angles, d.frequencies, w.past, len(chunk))
		d.predict = w.past+len(chunk) == end
		d.solo.Run()
		w.past += len(chunk)
	}
	return w.logits.Row(0), nil
}

// Reset forgets the text.
func (d *Decoder) Reset() { d.Rewind(0) }

// Rewind forgets all but the text's first tokens.
func (d *Decoder) Rewind(tokens int) { d.w.past = min(d.w.past, tokens) }

func (d *Decoder) pass(t *nn.Thread) {
	n, w := d.network, d.w
	n.forward(t, w)
	if d.predict {
		n.finalNorm.forward(t, w, w.picked, w.stream.Block(len(w.tokens)-1, 0, 1, n.Width), kernel.Matrix{})
		n.head.Forward(t, w.logits, w.picked, kernel.Set)
	}
}
