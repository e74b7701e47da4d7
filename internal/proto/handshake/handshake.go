// Package handshake holds the three JSON messages that open a version 2 link:
// Hello on REGISTER, Welcome on its reply, and then Ready. Unknown keys are
// ignored, so later versions can add to them.
package handshake

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/proto/fingerprint"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// Limits on payloads, in bytes.
const (
	MaxHello   = 8 << 10
	MaxJSON    = 32 << 20 // Welcome and Ready, which describe the model
	MaxText    = 64 << 10 // a notice, an error or a traceback
	MaxControl = MaxText + 1<<10
)

// Limits on a lease.
const (
	MaxBatch      = 1 << 16
	MaxLease      = 1 << 20 // samples
	MaxLeaseBytes = 1 << 30 // of their records
)

// BeatsPerTimeout is how many signs of life each end gives per timeout.
const BeatsPerTimeout = 15

// Hello is what a worker says of itself.
type Hello struct {
	// Session is random per process. It tells a worker that dials again from a
	// clone with the same name, and is its name in gossip.
	Session string `json:"session"`

	// Machine, unless it is empty, is the same for every process that has one state folder.
	// It tells a worker that has restarted from a clone with the same name.
	Machine string `json:"machine,omitempty"`

	Hardware status.Hardware `json:"hardware"`
	Playing  bool            `json:"playing,omitempty"` // its profile came from a flag
	Threads  int             `json:"threads"`

	Capabilities []Capability `json:"capabilities,omitempty"`

	OwnModel bool `json:"own_model,omitempty"` // a script, or a Go program's engine
	OwnData  bool `json:"own_data,omitempty"`  // it needs only sample numbers
}

// Welcome is the job.
type Welcome struct {
	// Run is the run's id, which it keeps across restarts. Epoch orders the
	// coordinators that have trained it: a later one never has a lower epoch.
	// Incarnation is random per coordinator, and marks its leases. A release's
	// coordinator sends only the last of the three.
	Run         string         `json:"run,omitempty"`
	Epoch       int64          `json:"epoch,omitempty"`
	Incarnation uint64         `json:"incarnation,string"`
	Name        string         `json:"name"` // the worker's, made unique
	Spec        modelspec.Spec `json:"spec"`
	Seed        uint64         `json:"seed,string"`
	Timeout     time.Duration  `json:"timeout_ns"` // of silence, on either end
	GossipPort  int            `json:"gossip_port,omitempty"`
	Insecure    bool           `json:"insecure,omitempty"` // so gossip is not encrypted

	// GossipKey is given to a worker that was approved, and so has no token to derive it from.
	GossipKey []byte `json:"gossip_key,omitempty"`

	Capabilities []Capability `json:"capabilities,omitempty"` // the coordinator's

	// Pulse, if not zero, is how often a worker with [CanPulse] shows that it is
	// alive while it computes or receives.
	Pulse time.Duration `json:"pulse_ns,omitempty"`

	// Feedback says that leases may ask for error feedback, which takes memory.
	Feedback bool `json:"feedback,omitempty"`

	// LocalSteps says that leases may ask for local steps, which take memory too.
	LocalSteps bool `json:"local_steps,omitempty"`

	// MayRound says that training may give up some of float32's precision for speed or memory.
	MayRound bool `json:"may_round,omitempty"`

	// Cacheable says which samples a worker with [CanCacheSamples] is to keep, if it has room.
	Cacheable Cacheable `json:"cacheable,omitzero"`

	Samples int64 `json:"samples,omitempty"` // that the run has credited to this name so far
	Over    bool  `json:"over,omitempty"`    // the run has ended, and the worker is about to be sent home
}

// Ready is what a worker knows once its engine is warm.
type Ready struct {
	Engine engine.Description `json:"engine"`
	Tiers  status.Tiers       `json:"tiers"`
	Batch  int                `json:"batch"` // as assigned, or what memory allows
	Speed  float64            `json:"speed"` // samples per second in the warm-up
	Gossip string             `json:"gossip,omitempty"`

	// Script is nil unless a script defines the model. A release's worker sends none.
	Script *fingerprint.Script `json:"script,omitempty"`

	// Declines lists capabilities that the worker has named, but has no memory to use in this job.
	Declines []Capability `json:"declines,omitempty"`

	// Cache is nil unless the worker keeps samples. It is then sent no record that it holds.
	Cache *Cache `json:"cache,omitempty"`

	Warnings []string `json:"warnings,omitempty"`

	// The replica that it kept from an earlier link. Step is -1 if it has none.
	Step     int64  `json:"step"`
	Checksum uint64 `json:"checksum,string"`
}

// Encode returns one of this package's messages as JSON.
func Encode(message any) []byte {
	data, err := json.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("handshake: %v", err)) // they are plain data with finite numbers
	}
	return data
}

// Document returns a frame of type t that holds a message as JSON.
func Document(t wire.Type, message any) *wire.Document {
	return &wire.Document{Of: t, JSON: Encode(message)}
}

// Decode reads the current frame, which must be a document of type t and of at most limit bytes.
func Decode(in *wire.Reader, t wire.Type, limit int, message any) error {
	document := wire.Document{Of: t}
	if err := in.Decode(&document, limit); err != nil {
		return err
	}
	return json.Unmarshal(document.JSON, message)
}

// Error returns an ERROR frame that carries all of text, up to MaxText. The end
// of a traceback says the most, so that is what is kept.
func Error(code wire.Code, text string) *wire.Error {
	return &wire.Error{Code: code, Message: text, Tail: Clip(text)}
}

// Clip returns the last MaxText bytes of text.
func Clip(text string) []byte { return []byte(text[max(0, len(text)-MaxText):]) }
