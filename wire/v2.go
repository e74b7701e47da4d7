package wire

import (
	"fmt"
	"time"
)

// Nothing large travels in one version 2 frame, so control frames pass between
// the parts of a transfer. Counts and durations are unsigned varints.
const (
	// PieceValues is the most values in a Piece. Each trained tensor is cut into
	// pieces of this size and a last shorter one, numbered through the model.
	PieceValues = 1 << 14

	// ChunkBytes is the most data in a Chunk or a Buffer.
	ChunkBytes = 64 << 10
)

// Ready says that a worker's engine is built and warm.
type Ready struct{ JSON []byte }

func (*Ready) Type() Type         { return TypeReady }
func (m *Ready) fields(c *cursor) { c.rest(&m.JSON) }

// Vitals is a version 2 worker's heartbeat. Zero means unknown.
type Vitals struct {
	ProcessBytes int64
	Celsius      float32
	GPULoad      float32 // 0 to 1
	Throttled    bool
}

func (*Vitals) Type() Type { return TypeVitals }
func (m *Vitals) fields(c *cursor) {
	count(c, &m.ProcessBytes)
	c.f32(&m.Celsius)
	c.f32(&m.GPULoad)
	c.flag(&m.Throttled)
}

// Notice is a line for the worker's log, such as why it stands by.
type Notice struct{ Text []byte }

func (*Notice) Type() Type         { return TypeNotice }
func (m *Notice) fields(c *cursor) { c.rest(&m.Text) }

// Probe, sent in place of Register, tests a link. The coordinator answers each
// with a Probe that has Echo bytes of padding.
type Probe struct {
	Echo       int
	GossipPort int // the coordinator's; 0 if it has none
	Padding    []byte
}

func (*Probe) Type() Type { return TypeProbe }
func (m *Probe) fields(c *cursor) {
	count(c, &m.Echo)
	count(c, &m.GossipPort)
	c.rest(&m.Padding)
}

// A Document is a frame whose payload is JSON, of the type TypeStanding, TypeAsk or TypeCopy.
type Document struct {
	Of   Type
	JSON []byte
}

func (m *Document) Type() Type       { return m.Of }
func (m *Document) fields(c *cursor) { c.rest(&m.JSON) }

// Offer names content by its SHA-256: the frozen tensors, or a snapshot, which
// is the weights and then the buffers. The worker answers with Fetch.
type Offer struct {
	Frozen bool
	ID     [32]byte
	Size   int64
	Step   int64 // of a snapshot
}

func (*Offer) Type() Type { return TypeOffer }
func (m *Offer) fields(c *cursor) {
	c.flag(&m.Frozen)
	c.array(m.ID[:])
	count(c, &m.Size)
	count(c, &m.Step)
}

// Fetch asks for offered content from Offset on, as Chunks in order. From the
// coordinator it asks for a new model's weights, buffers and frozen tensors.
type Fetch struct {
	ID     [32]byte
	Offset int64
}

func (*Fetch) Type() Type { return TypeFetch }
func (m *Fetch) fields(c *cursor) {
	c.array(m.ID[:])
	count(c, &m.Offset)
}

// Chunk is the next bytes of what was fetched.
type Chunk struct{ Data []byte }

func (*Chunk) Type() Type         { return TypeChunk }
func (m *Chunk) fields(c *cursor) { c.rest(&m.Data) }

// Piece is part of a delta or a gradient, encoded by package compress. A tensor
// that a step or a lease did not touch has none.
type Piece struct {
	Index int
	Data  []byte
}

func (*Piece) Type() Type { return TypePiece }
func (m *Piece) fields(c *cursor) {
	count(c, &m.Index)
	c.rest(&m.Data)
}

// Buffer is new bytes for part of the model's buffers, in a delta or beside a
// gradient.
type Buffer struct {
	Offset int
	Data   []byte
}

func (*Buffer) Type() Type { return TypeBuffer }
func (m *Buffer) fields(c *cursor) {
	count(c, &m.Offset)
	c.rest(&m.Data)
}

// DeltaEnd follows the Pieces and Buffers that bring a replica to Step.
type DeltaEnd struct {
	Step     int64
	Checksum uint64 // of the replica afterwards
}

func (*DeltaEnd) Type() Type { return TypeDeltaEnd }
func (m *DeltaEnd) fields(c *cursor) {
	count(c, &m.Step)
	c.u64(&m.Checksum)
}

// Replica acknowledges a delta or a snapshot with what the worker now holds.
type Replica struct {
	Step     int64
	Checksum uint64
	Busy     time.Duration // not the link's: waiting for the engine, and applying it
}

func (*Replica) Type() Type { return TypeReplica }
func (m *Replica) fields(c *cursor) {
	count(c, &m.Step)
	c.u64(&m.Checksum)
	c.span(&m.Busy)
}

// Samples is some of the next Lease's samples, each a varint number, a varint
// length and a record, which is empty for a worker that has the data or has kept it.
type Samples struct {
	Zstd bool
	Data []byte
}

func (*Samples) Type() Type { return TypeSamples }
func (m *Samples) fields(c *cursor) {
	c.flag(&m.Zstd)
	c.rest(&m.Data)
}

// A Ticket names a lease, so that no result outlives its round or its
// coordinator. Lease numbers start at 1 and rise within an incarnation.
type Ticket struct {
	Incarnation uint64
	Step        int64 // of the replica to work on
	Lease       int64
}

func (t *Ticket) fields(c *cursor) {
	c.u64(&t.Incarnation)
	count(c, &t.Step)
	count(c, &t.Lease)
}

// Lease asks for work on the Samples just sent. It gets exactly one Result.
type Lease struct {
	Ticket
	Evaluate     bool
	Seed         uint64
	Samples      int
	Accumulation int // the number of micro-batches

	// The uplink codec, as package compress numbers it.
	Codec    uint8
	Bits     uint8
	Ratio    float32
	Feedback float32 // the share of the residual kept
}

func (*Lease) Type() Type { return TypeLease }
func (m *Lease) fields(c *cursor) {
	m.Ticket.fields(c)
	c.flag(&m.Evaluate)
	c.u64(&m.Seed)
	count(c, &m.Samples)
	count(c, &m.Accumulation)
	c.u8(&m.Codec)
	c.u8(&m.Bits)
	c.f32(&m.Ratio)
	c.f32(&m.Feedback)
}

// MaxLocalSteps is the most steps in a LocalLease.
const MaxLocalSteps = 1024

// LocalLease is a Lease whose samples are cut into one batch for each of Rates. The
// worker takes an optimizer step on each, sends the replica less the weights that it
// came to, times its Result's Terms. A lease leaves the replica as it was.
type LocalLease struct {
	Lease
	Optimizer string  // its name, of up to 15 bytes
	Momentum  float32 // Muon's
	Rates     []float32

	// Continues says that the lease begins with the head start of the last LocalLease. Samples
	// counts those samples too, but they are not sent again, and Rates is for the rest.
	// The worker goes on from the replica plus Carry times the way that the head start came.
	Continues bool
	Carry     float32

	// NextSamples more samples follow the lease's own. They are a head start on the next
	// lease, of a step for each of NextRates, which the worker takes while it waits.
	NextSamples int
	NextRates   []float32
}

func (*LocalLease) Type() Type { return TypeLocalLease }
func (m *LocalLease) fields(c *cursor) {
	m.Lease.fields(c)
	c.text(&m.Optimizer, 16)
	c.f32(&m.Momentum)
	rates(c, &m.Rates)
	c.flag(&m.Continues)
	c.f32(&m.Carry)
	count(c, &m.NextSamples)
	rates(c, &m.NextRates)
}

func rates(c *cursor, rates *[]float32) {
	steps := len(*rates)
	count(c, &steps)
	if steps > MaxLocalSteps {
		c.fail(fmt.Errorf("%w: %d local steps, and the limit is %d", ErrField, steps, MaxLocalSteps))
		return
	}
	if c.reading {
		*rates = make([]float32, steps)
	}
	for i := range *rates {
		c.f32(&(*rates)[i])
	}
}

// Outcome is how a lease ended on its worker.
type Outcome uint8

// The outcomes.
const (
	Done      Outcome = iota
	Cancelled         // by Settle, or because the replica is not the lease's
	NotFinite
	Failed
)

// Result follows a lease's Pieces and Buffers. Loss and the gradient are sums
// over Terms: scored tokens for text, otherwise samples.
type Result struct {
	Ticket
	Outcome    Outcome
	Samples    int
	Terms      int64
	Loss       float64
	Classified int64
	Correct    int64
	MaxBatch   int           // if not 0, the most that fits the worker's memory
	Compute    time.Duration // in the engine
	Upload     time.Duration // from then until this frame was written
	Failure    []byte        // text; an evaluation that is Done has its engine's metrics here, as JSON
}

func (*Result) Type() Type { return TypeResult }
func (m *Result) fields(c *cursor) {
	m.Ticket.fields(c)
	fixed(c, &m.Outcome, 1)
	count(c, &m.Samples)
	count(c, &m.Terms)
	c.f64(&m.Loss)
	count(c, &m.Classified)
	count(c, &m.Correct)
	count(c, &m.MaxBatch)
	c.span(&m.Compute)
	c.span(&m.Upload)
	c.rest(&m.Failure)
}

// Settle says whether a lease's result was committed. If not, work on it may
// stop. It can overtake the Lease itself.
type Settle struct {
	Lease     int64
	Committed bool
}

func (*Settle) Type() Type { return TypeSettle }
func (m *Settle) fields(c *cursor) {
	count(c, &m.Lease)
	c.flag(&m.Committed)
}
