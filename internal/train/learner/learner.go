// Package learner is the coordinator's copy of the model. A step goes through it
// in three stages:
//
//	upload.go   a worker's pieces are checked as they arrive, and kept encoded
//	learner.go  committed uploads are summed
//	update.go   the optimizer moves the master weights, and the delta moves the replica
package learner

import (
	"fmt"
	"runtime"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/train/optim"
)

// A Model belongs to one goroutine. Others may read its Sections between updates.
type Model struct {
	*replica.Map
	Step int64

	// Averaging says that the last update was of local steps, whose momentum the optimizer holds.
	Averaging bool

	// The replica: what every worker holds at Step, bit for bit.
	Weights  []float32
	Buffers  []byte
	Checksum uint64

	Heat *Heat

	// The optimizer works on master. What the downlink rounds away stays in
	// master - Weights, and goes out later.
	master    []float32
	optimizer *optim.Optimizer

	// The open step.
	sum     []float32
	terms   float64
	touched []bool // per tensor
	merge   bufferMerge

	encoder compress.Encoder
	decoder compress.Decoder
	encoded []byte
	before  []float32 // one piece of the replica, for Heat
}

// Memory returns about how many bytes a Model of that layout holds.
func Memory(layout engine.Layout) int64 { return 5 * 4 * int64(layout.Len(engine.Trained)) }

// New returns a model of zeros. Fill in its replica and call Start, or fill in
// its Sections and call Resume.
func New(layout engine.Layout, optimizer optim.Kind) *Model {
	n := layout.Len(engine.Trained)
	m := &Model{
		Map:       replica.NewMap(layout),
		Weights:   make([]float32, n),
		Buffers:   make([]byte, layout.Len(engine.Buffer)),
		master:    make([]float32, n),
		optimizer: optim.New(optimizer, layout, runtime.GOMAXPROCS(0)),
		sum:       make([]float32, n),
		touched:   make([]bool, len(layout)),
	}
	m.Heat = newHeat(m.Map)
	return m
}

// Start begins training from the replica.
func (m *Model) Start() {
	copy(m.master, m.Weights)
	m.Resume(0)
}

// Resume carries on from restored Sections.
func (m *Model) Resume(step int64) {
	m.Step, m.Checksum = step, replica.Checksum(m.Weights, m.Buffers)
}

// Sections returns views of everything that a checkpoint must hold.
func (m *Model) Sections() [][]byte {
	return append([][]byte{raw.Bytes(m.Weights), m.Buffers, raw.Bytes(m.master)}, m.optimizer.Sections()...)
}

// Add adds a checked upload, which is a sum over terms, to the open step. An
// error means that the spool could not be read back.
func (m *Model) Add(u *Upload, terms float64) error {
	for i, at := range u.pieces {
		if at.size == 0 {
			continue
		}
		piece := m.Pieces[i]
		err := u.read(&m.encoded, at)
		if err == nil {
			err = m.decoder.Add(piece.Of(m.sum), m.encoded)
		}
		if err != nil {
			return fmt.Errorf("reading back a gradient: %w", err)
		}
		m.touched[piece.Tensor] = true
	}
	m.terms += terms
	return m.addBuffers(u, terms)
}

// Clear forgets what has been added to the open step.
func (m *Model) Clear() {
	clear(m.sum)
	m.reset()
}

func (m *Model) reset() {
	clear(m.touched)
	clear(m.merge.tensors)
	m.terms = 0
}
