// Package wire reads and writes swarm's TCP protocol, versions 1 and 2.
//
// A frame is a header and a payload. Numbers are little-endian, and nothing is
// padded:
//
//	magic u32 (0x46445443) | type u8 | payload length u32 | payload
//
// Each message's fields method lists its payload in order, and serves for both
// reading and writing. A payload may be longer than its message: later
// versions add fields at the end.
package wire

import (
	"errors"
	"fmt"
)

const (
	magic      = 0x46445443
	headerSize = 9

	// MaxPayload is the most that any frame may carry.
	MaxPayload = 256<<20 - headerSize

	// DefaultPort is the coordinator's TCP port.
	DefaultPort = 7100
)

// The protocol versions. Version 2 is version 1 with a tail on REGISTER and its
// reply, and the frame types from 0x60.
const (
	Version1 = 1
	Version2 = 2
)

// What can be wrong with a frame. Errors from this package wrap one of these,
// or come from the stream.
var (
	ErrMagic    = errors.New("wrong magic: the peer does not speak swarm's protocol")
	ErrTooLarge = errors.New("frame too large")
	ErrShort    = errors.New("short payload")
	ErrVersion  = errors.New("unknown protocol version")
	ErrField    = errors.New("bad field")
)

// Type is a frame's type.
type Type uint8

// Version 1's frame types. W is the worker and C the coordinator.
const (
	TypeRegister      Type = 0x01 // W
	TypeRegisterAck   Type = 0x02 // C
	TypeDeregister    Type = 0x03 // W, empty
	TypeHeartbeat     Type = 0x10 // W
	TypeHeartbeatAck  Type = 0x11 // C, empty
	TypeWeightsReq    Type = 0x20 // W, empty
	TypeWeights       Type = 0x21 // C
	TypeWeightsMeta   Type = 0x22 // C
	TypeGradients     Type = 0x30 // W
	TypeGradientsAck  Type = 0x31 // C, empty
	TypeStart         Type = 0x40 // C, empty
	TypeSync          Type = 0x45 // C, empty
	TypeCheckpoint    Type = 0x46 // C, empty
	TypeShutdown      Type = 0x47 // C, empty
	TypePause         Type = 0x48 // C, empty
	TypeResume        Type = 0x49 // C, empty
	TypeStatusRequest Type = 0x50 // C, empty
	TypeStatus        Type = 0x51 // W
	TypeError         Type = 0xFF // both
)

// Version 2's frame types.
const (
	TypeReady    Type = 0x60 // W
	TypeVitals   Type = 0x61 // W
	TypeNotice   Type = 0x62 // C
	TypeProbe    Type = 0x63 // both
	TypeStanding Type = 0x64 // both
	TypeAsk      Type = 0x65 // both, only on a link for asking to join
	TypeCopy     Type = 0x66 // between two coordinators
	TypeOffer    Type = 0x68 // C
	TypeFetch    Type = 0x69 // both
	TypeChunk    Type = 0x6A // both
	TypePiece    Type = 0x70 // both
	TypeBuffer   Type = 0x71 // both
	TypeDeltaEnd Type = 0x72 // C
	TypeReplica  Type = 0x73 // W
	TypeSamples  Type = 0x78 // C
	TypeLease    Type = 0x79 // C
	TypeResult   Type = 0x7A // W
	TypeSettle   Type = 0x7B // C

	TypeLocalLease Type = 0x7C // C, only to a worker that has named the capability
)

func (t Type) String() string { return fmt.Sprintf("frame type 0x%02X", uint8(t)) }

// A Message is a frame's content.
type Message interface {
	Type() Type
	fields(*cursor)
}

// Empty is any message that has no payload: Empty(TypeStart).
type Empty Type

func (m Empty) Type() Type   { return Type(m) }
func (Empty) fields(*cursor) {}
