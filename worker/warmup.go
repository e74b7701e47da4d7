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
func (m *model) warmUp(ctx context.Context, threads int) error {
	const coldStart = time.Second // A first task shorter than this is mostly start-up.
	d, batch := m.ready.Engine, m.ready.Batch
	var blanks []engine.Sample
	for n, first := max(d.MinBatch, min(batch, threads), 1), true; ; first = false {
		for len(blanks) < n {
			blank := engine.Sample{Number: int64(len(blanks)) % max(d.TrainSamples, 1)}
			m.spec.Format.Blank(&blank)
			blanks = append(blanks, blank)
		}
		count := min((n+batch-1)/batch, n/max(d.MinBatch, 1))
		began := time.Now()
		_, err := m.run(ctx, engine.Task{Batches: samples.Split(nil, blanks, count)})
		took := max(time.Since(began), time.Microsecond)
		m.replica.bringBack()
		m.ready.Speed = float64(n) / took.Seconds()
		switch {
		case ctx.Err() != nil || errors.Is(err, torch.ErrExited) || err != nil && !m.spec.External():
			return errors.Join(err, ctx.Err())
		case err != nil: // If the fault goes beyond these samples, leases will report it to everyone.
			return nil
		case first && (took < coldStart || m.torch): // Time the same task again.
		case took >= warmUpTime || n >= warmUpSamples:
			return nil
		default:
			n = min(4*n, warmUpSamples)
		}
	}
}
