// Package optrace adds up the time, arithmetic and memory traffic of an
// engine's operations, for the profiler.
package optrace

import (
	"slices"
	"time"
)

// The categories of operations.
const (
	MatMul      = "matmul"
	Attention   = "attention"
	Norm        = "norm"
	Elementwise = "elementwise"
	Embedding   = "embedding"
	Loss        = "loss"
	Packing     = "packing"

	// Waiting is the traced thread's time while other threads finish the same
	// operations on their own samples.
	Waiting = "waiting"
)

// NoLayer is the layer of an operation outside the model's repeated blocks.
const NoLayer = -1

// A Record is the total of one operation in one layer.
type Record struct {
	Op       string
	Layer    int
	Category string
	Calls    int
	Time     time.Duration
	FLOPs    int64
	Bytes    int64 // read and written, counting each operand once
}

// A Trace is a stopwatch with named laps, so that its records add up to the
// time between Start and the last Lap. A nil *Trace does nothing. A Trace
// belongs to one goroutine at a time.
type Trace struct {
	last    time.Time
	records []Record
	index   map[key]int
}

type key struct {
	op    string
	layer int
}

// New returns an empty trace.
func New() *Trace { return &Trace{index: make(map[key]int)} }

// Start begins the first lap of a piece of work.
func (t *Trace) Start() {
	if t != nil {
		t.last = time.Now()
	}
}

// Lap charges the time since Start or the previous Lap to an operation.
func (t *Trace) Lap(op string, layer int, category string, flops, bytes int64) {
	if t != nil {
		t.lap(op, layer, category, flops, bytes)
	}
}

func (t *Trace) lap(op string, layer int, category string, flops, bytes int64) {
	i, ok := t.index[key{op, layer}]
	if !ok {
		i = len(t.records)
		t.index[key{op, layer}] = i
		t.records = append(t.records, Record{Op: op, Layer: layer, Category: category})
	}
	now := time.Now()
	r := &t.records[i]
	r.Calls++
	r.Time += now.Sub(t.last)
	r.FLOPs += flops
	r.Bytes += bytes
	t.last = now
}

// Records returns the totals, in the order in which operations first ran.
func (t *Trace) Records() []Record {
	if t == nil {
		return nil
	}
	return slices.Clone(t.records)
}

// Reset forgets all records, such as those of a warm-up.
func (t *Trace) Reset() {
	if t != nil {
		t.records = t.records[:0]
		clear(t.index)
	}
}
