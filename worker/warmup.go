package worker

import (
	"context"
	"errors"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/proto/samples"
)

// A warm-up grows until it takes this long, or has this many samples.
const (
	warmUpTime    = 20 * time.Millisecond
	warmUpSamples = 256
)

// warmUp runs the engine until its speed is known, so that no round waits for a
// cold start and the first lease is about right.
func (s *session) warmUp(ctx context.Context, m *model) error {
	const coldStart = time.Second // a first task under this is not worth believing
	d, batch := m.ready.Engine, m.ready.Batch
	var blanks []engine.Sample
	for n, first := max(d.MinBatch, min(batch, s.threads), 1), true; ; first = false {
		for len(blanks) < n {
			blank := engine.Sample{Number: int64(len(blanks)) % max(d.TrainSamples, 1)}
			m.spec.Format.Blank(&blank)
			blanks = append(blanks, blank)
		}
		count := min((n+batch-1)/batch, n/max(d.MinBatch, 1))
		began := time.Now()
		_, err := m.run(ctx, engine.Task{Batches: samples.Split(nil, blanks, count)})
		took := max(time.Since(began), time.Microsecond)
		m.restoreBuffers()
		m.ready.Speed = float64(n) / took.Seconds()
		switch {
		case ctx.Err() != nil || errors.Is(err, torch.ErrExited) || err != nil && !s.ownModel():
			return errors.Join(err, ctx.Err())
		case err != nil: // if it is more than these samples, leases will tell everyone
			return nil
		case first && (took < coldStart || s.device.torch):
		case took >= warmUpTime || n >= warmUpSamples:
			return nil
		default:
			n = min(4*n, warmUpSamples)
		}
	}
}
