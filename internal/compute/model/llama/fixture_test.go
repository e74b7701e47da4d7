package llama

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/x448/float16"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
)

// awkward has every option, and no size that a vector divides.
var awkward = Config{
	Vocab: 37, Width: 20, FeedForward: 35, Layers: 3, Heads: 4, KVHeads: 2, HeadDim: 6, Context: 45,
	NormEps: 1e-5, RopeTheta: 100, QKVBias: true, OutBias: true, MLPBias: true,
}

// gemma3 is that family's variant, for three layers.
var gemma3 = Variant{
	HeadNorms: true, OutputNorms: true, NormOffset: true, ScaledEmbedding: true, GELU: true,
	ScoreDim: 11, RopeStretch: 8, SlidingLayers: "101", SlidingWindow: 9, SlidingTheta: 50,
}

func (c Config) with(v Variant) Config {
	c.Variant = v
	return c
}

func (c Config) withLoRA(dtype engine.DType, targets ...string) Config {
	c.LoRA, c.FrozenDType = &LoRA{Rank: 4, Alpha: 12, Targets: targets}, dtype
	return c
}

// A fixture is a model with random values in every tensor, large enough that
// attention is far from uniform, and samples of uneven lengths and masks.
type fixture struct {
	Config
	layout  engine.Layout
	values  map[string][]float32 // exact in the tensor's type
	weights []float32
	frozen  []byte
	batch   engine.Batch
}

func newFixture(c Config) *fixture {
	rng := rand.New(rand.NewPCG(3, 4))
	f := &fixture{Config: c, layout: c.Layout(), values: make(map[string][]float32)}
	f.frozen = make([]byte, f.layout.Len(engine.Frozen))
	for i, span := range f.layout.Spans() {
		t := f.layout[i]
		mean, std := 0.0, 1/math.Sqrt(float64(t.Shape[len(t.Shape)-1]))
		if strings.HasSuffix(t.Name, "norm.weight") && !c.Variant.NormOffset {
			mean = 1
		} else if strings.HasSuffix(t.Name, loraBSuffix) {
			std /= 10
		}
		values := make([]float32, t.Len())
		for j := range values {
			values[j] = float32(mean + std*rng.NormFloat64())
		}
		if f.values[t.Name] = values; t.Role == engine.Trained {
			f.weights = append(f.weights, values...)
		} else {
			copy(f.frozen[span.Start:], encode(values, t.DType))
		}
	}

	f.batch = fullBatch(c, 5)
	for i, length := range []int{c.Context + 1, 2, 19, c.Context - 5, 9} {
		s := &f.batch[i]
		s.Tokens = s.Tokens[:length]
		for j := 0; j < length && i >= 3; j++ {
			s.Scored = append(s.Scored, j%3 == 1)
		}
	}
	return f
}

// encode rounds values to dtype, in place, and returns them as bytes.
func encode(values []float32, dtype engine.DType) (data []byte) {
	for i, v := range values {
		switch dtype {
		case engine.F16:
			half := float16.Fromfloat32(v)
			values[i], data = half.Float32(), binary.LittleEndian.AppendUint16(data, half.Bits())
		case engine.BF16:
			high := math.Float32bits(v) >> 16
			values[i], data = math.Float32frombits(high<<16), binary.LittleEndian.AppendUint16(data, uint16(high))
		default:
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(v))
		}
	}
	return data
}

func (f *fixture) engine(t testing.TB, o Options) *Engine {
	t.Helper()
	if o.Frozen = f.frozen; o.Quantized {
		o.Frozen = quantizedBase(t, f.Config, f.frozen)
	}
	e, err := New(f.Config, o)
	if err != nil {
		t.Fatal(err)
	}
	copy(e.State().Weights, f.weights)
	return e
}

func quantizedBase(t testing.TB, c Config, frozen []byte) []byte {
	t.Helper()
	var base bytes.Buffer
	if err := nn.Quantize(&base, bytes.NewReader(frozen), c.Layout()); err != nil || int64(base.Len()) != nn.QuantizedLen(c.Layout()) {
		t.Fatalf("quantizing gave %d bytes and %v", base.Len(), err)
	}
	return base.Bytes()
}

// run does a task on the whole batch, on whatever weights e has now.
func (f *fixture) run(t testing.TB, e *Engine, kind engine.Kind) engine.Result {
	t.Helper()
	result, err := e.Run(t.Context(), engine.Task{Kind: kind, Batches: []engine.Batch{f.batch[:2], f.batch[2:]}})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// merged returns a tensor of the model that the adapters amount to.
func (f *fixture) merged(name string) ([]byte, engine.DType) {
	values, path := f.values[name], strings.TrimSuffix(name, weightSuffix)
	a, b := f.values[path+loraASuffix], f.values[path+loraBSuffix]
	if a == nil {
		dtype := f.layout[0].DType
		return encode(values, dtype), dtype
	}
	rank, sum := f.LoRA.Rank, make([]float32, len(values))
	in := len(a) / rank
	for i, v := range values {
		for r := range rank {
			v += float32(f.LoRA.Alpha) / float32(rank) * b[i/in*rank+r] * a[r*in+i%in]
		}
		sum[i] = v
	}
	return encode(sum, engine.F32), engine.F32
}

func (f *fixture) decoder(t testing.TB, o DecoderOptions) *Decoder {
	t.Helper()
	c := f.Config
	c.LoRA = nil
	d, err := NewDecoder(c, f.merged, o)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// expectClose checks |got - want| <= tolerance * |want|, in Euclidean norms.
func expectClose(t testing.TB, what string, got, want []float32, tolerance float64) {
	t.Helper()
	var apart, size float64
	for i, w := range want {
		apart += float64(got[i]-w) * float64(got[i]-w)
		size += float64(w) * float64(w)
	}
	if relative := math.Sqrt(apart / size); len(got) != len(want) || !(relative <= tolerance) {
		t.Errorf("%s: relative error %.2g, over %g", what, relative, tolerance)
	}
}

// expectTensors is expectClose for each trained tensor.
func (f *fixture) expectTensors(t testing.TB, what string, got, want []float32, tolerance float64) {
	t.Helper()
	for i, span := range f.layout.Spans() {
		if f.layout[i].Role == engine.Trained {
			expectClose(t, what+" of "+f.layout[i].Name, got[span.Start:span.End], want[span.Start:span.End], tolerance)
		}
	}
}

func expectLoss(t testing.TB, what string, got, want, tolerance float64) {
	t.Helper()
	expectClose(t, what, []float32{float32(got)}, []float32{float32(want)}, tolerance)
}

func onEachKernel(t *testing.T, test func(t *testing.T)) {
	names := kernel.Names()
	if testing.Short() {
		names = names[:1]
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			defer kernel.Use(name)()
			test(t)
		})
	}
}
