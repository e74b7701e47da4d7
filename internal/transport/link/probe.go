package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

const (
	maxProbePadding = 1 << 20
	maxProbeFrame   = maxProbePadding + 32
	probeEnough     = 150 * time.Millisecond // a transfer this long gives a fair rate
)

// ProbeResult is what Probe measured.
type ProbeResult struct {
	RoundTrip                            time.Duration
	UpBytesPerSecond, DownBytesPerSecond float64
}

// Probe tests the way to a coordinator, and the token, without joining its run.
// An empty token asks for a plain link.
func Probe(ctx context.Context, address, token string) (result ProbeResult, err error) {
	err = probing(ctx, address, token, func(p prober) error {
		result.RoundTrip = HandshakeTimeout
		for range 3 {
			_, took, err := p.exchange(0, 0)
			if err != nil {
				return err
			}
			result.RoundTrip = min(result.RoundTrip, took)
		}
		result.UpBytesPerSecond, err = p.rate(result.RoundTrip, 1, 0)
		if err != nil {
			return err
		}
		result.DownBytesPerSecond, err = p.rate(result.RoundTrip, 0, 1)
		return err
	})
	return result, err
}

// GossipPort asks a coordinator where it gossips. It returns 0 if it does not.
func GossipPort(ctx context.Context, address, token string) (port int, err error) {
	err = probing(ctx, address, token, func(p prober) error {
		reply, _, err := p.exchange(0, 0)
		port = reply.GossipPort
		return err
	})
	return port, err
}

type prober struct {
	in  *wire.Reader
	out *wire.Writer
}

func probing(ctx context.Context, address, token string, run func(prober) error) error {
	address, err := Address(address)
	if err != nil {
		return err
	}
	key, err := OptionalToken(token)
	if err != nil {
		return err
	}
	conn, err := Dial(ctx, address, key.Credentials())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = run(prober{wire.NewReader(conn), wire.NewWriter(conn)}); errors.Is(err, ErrWrongToken) {
		return WrongToken(address)
	}
	return err
}

func (p prober) exchange(up, down int) (reply wire.Probe, took time.Duration, err error) {
	request := &wire.Probe{Echo: down, Padding: make([]byte, up)}
	start := time.Now()
	_ = p.out.Send(request) // a broken link fails the read too, and with a better cause
	t, _, err := p.in.Next()
	if err != nil {
		return reply, 0, err
	}
	if t == wire.TypeError {
		var refusal wire.Error
		if err := p.in.Decode(&refusal, maxProbeFrame); err != nil {
			return reply, 0, err
		}
		return reply, 0, errors.New(status.Printable(refusal.Error()))
	}
	err = p.in.Decode(&reply, maxProbeFrame)
	return reply, time.Since(start), err
}

// rate times growing transfers in the direction whose factor is 1.
func (p prober) rate(roundTrip time.Duration, up, down int) (float64, error) {
	for size := 16 << 10; ; size *= 4 {
		_, took, err := p.exchange(up*size, down*size)
		if err != nil {
			return 0, err
		}
		took = max(took-roundTrip, took/2, time.Microsecond)
		if took >= probeEnough || size == maxProbePadding {
			return float64(size) / took.Seconds(), nil
		}
	}
}

// AnswerProbes serves a link whose current frame is a Probe, until the peer
// leaves or the handshake's deadline closes it.
func AnswerProbes(in *wire.Reader, out *wire.Writer, gossipPort int) error {
	for {
		var request wire.Probe
		if err := in.Decode(&request, maxProbeFrame); err != nil {
			return err
		}
		if request.Echo > maxProbePadding {
			return fmt.Errorf("a probe asks for %d bytes; the limit is %d", request.Echo, maxProbePadding)
		}
		if err := out.Send(&wire.Probe{GossipPort: gossipPort, Padding: make([]byte, request.Echo)}); err != nil {
			return err
		}
		if _, _, err := in.Next(); err != nil {
			return nil // the prober is done
		}
	}
}
