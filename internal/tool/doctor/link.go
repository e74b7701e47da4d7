package doctor

import (
	"context"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/transport/link"
)

const linkPatience = 30 * time.Second

// A Link is the way to a coordinator, tested without joining its run.
type Link struct {
	Address string `json:"address"`
	OK      bool   `json:"ok"` // it answered, and took the token if there was one
	Secure  bool   `json:"secure"`
	Problem string `json:"problem,omitempty"`

	RoundTripSeconds   float64 `json:"round_trip_seconds"`
	UpBytesPerSecond   float64 `json:"up_bytes_per_second"`
	DownBytesPerSecond float64 `json:"down_bytes_per_second"`

	// The time that a round of the asked-about model would spend on this link.
	ExactSeconds  float64 `json:"exact_round_seconds,omitempty"`
	LowBitSeconds float64 `json:"lowbit_round_seconds,omitempty"`
}

func testLink(ctx context.Context, o Options) *Link {
	ctx, cancel := context.WithTimeout(ctx, linkPatience)
	defer cancel()
	l := &Link{Address: o.Coordinator, Secure: o.Token != ""}
	result, err := link.Probe(ctx, o.Coordinator, o.Token)
	if err != nil {
		l.Problem = err.Error()
		return l
	}
	l.OK, l.RoundTripSeconds = true, result.RoundTrip.Seconds()
	l.UpBytesPerSecond, l.DownBytesPerSecond = result.UpBytesPerSecond, result.DownBytesPerSecond
	if o.Model != nil {
		n := o.Model.Layout().Len(engine.Trained)
		l.ExactSeconds, l.LowBitSeconds = l.round(compress.None, n), l.round(compress.LowBit, n)
	}
	return l
}

// round returns the seconds to send a gradient of n values and get a delta.
func (l *Link) round(kind compress.Kind, n int) float64 {
	up := compress.Codec{Kind: kind}
	return l.RoundTripSeconds + float64(up.Estimate(n))/l.UpBytesPerSecond + float64(up.Downlink().Estimate(n))/l.DownBytesPerSecond
}
