package coordinator

import (
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/transport/spool"
)

// maxDeltas bounds the log when deltas are tiny.
const maxDeltas = 512

// A delta is the frames that bring a replica to step, encoded once for all
// workers. Links send its start while the owner is still writing its end.
type delta struct {
	step   int64
	exact  bool // it brings any earlier replica there, not just the last
	frames *spool.Buffer

	// For the owner, once the delta is closed.
	checksum uint64
	size     int64
	closedAt time.Duration

	mu     sync.Mutex
	grown  sync.Cond
	ends   []int64 // of each write; control frames can pass there
	closed bool
}

func newDelta(step int64, exact bool, pool *spool.Pool) *delta {
	d := &delta{step: step, exact: exact, frames: pool.New()}
	d.grown.L = &d.mu
	return d
}

// Write takes whole frames.
func (d *delta) Write(frames []byte) (int, error) {
	n, err := d.frames.Write(frames)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ends = append(d.ends, d.frames.Len())
	d.grown.Broadcast()
	return n, err
}

func (d *delta) close(now time.Duration, checksum uint64) {
	d.checksum, d.size, d.closedAt = checksum, d.frames.Len(), now
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.grown.Broadcast()
}

// end waits for write i, and returns where it ends if there is one.
func (d *delta) end(i int) (int64, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i >= len(d.ends) && !d.closed {
		d.grown.Wait()
	}
	if i >= len(d.ends) {
		return 0, false
	}
	return d.ends[i], true
}

func (d *delta) parcel() parcel {
	d.frames.Retain()
	return parcel{done: d.frames.Release, send: func(w *sender) error {
		for i, start := 0, int64(0); ; i++ {
			end, ok := d.end(i)
			if !ok {
				return nil
			}
			err := withScratch(int(end-start), func(frames []byte) error {
				if _, err := d.frames.ReadAt(frames, start); err != nil {
					return err
				}
				return w.writeFrames(frames)
			})
			if err != nil {
				return err
			}
			start = end
		}
	}}
}

func totalSize(deltas []*delta) (bytes int64) {
	for _, d := range deltas {
		bytes += d.size
	}
	return bytes
}

// A deltaLog is the latest deltas, of consecutive steps. Only the first can be
// exact, since an exact one stands for all before it.
type deltaLog []*delta

func (l *deltaLog) add(d *delta) {
	if d.exact {
		l.clear()
	}
	*l = append(*l, d)
}

// trim keeps the log within budget bytes, beside the first delta if it is exact.
func (l *deltaLog) trim(budget int64) {
	for len(*l) > 1 {
		counted := *l
		if counted[0].exact {
			counted = counted[1:]
		}
		if len(*l) <= maxDeltas && totalSize(counted) <= budget {
			return
		}
		(*l)[0].frames.Release()
		*l = slices.Delete(*l, 0, 1)
	}
}

func (l *deltaLog) clear() {
	for _, d := range *l {
		d.frames.Release()
	}
	*l = nil
}

// since returns the deltas that bring an older replica up to date, or nil if the
// log no longer can.
func (l deltaLog) since(step int64) []*delta {
	switch {
	case len(l) == 0 || step == noReplica:
		return nil
	case l[0].step <= step+1:
		return l[step+1-l[0].step:]
	case l[0].exact:
		return l
	}
	return nil
}

// knows reports whether the log shows that a replica at step has that checksum.
func (l deltaLog) knows(step int64, checksum uint64) bool {
	return slices.ContainsFunc(l, func(d *delta) bool { return d.step == step && d.checksum == checksum })
}
