package follow

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

const (
	// A leader looks for something to send every feedEvery. It rests copyShare times as long
	// as the last checkpoint took to copy, send and keep, which bounds what following costs the run.
	feedEvery = time.Second
	copyShare = 50

	minBeat = 10 * time.Millisecond
	maxBeat = time.Hour
)

var errFinished = errors.New("the follower has the run's last step")

// A feed is a leader's link to its follower.
type feed struct {
	leader  *Leader
	process uint64 // the follower's
	address string // where the follower listens
	conn    *link.Conn
	in      *wire.Reader
	out     *link.Outbox
	beat    time.Duration

	acks      chan struct{}
	finishing chan struct{} // It is closed when the run has ended.

	// The sending goroutine keeps what the follower has.
	step      int64 // It is -1 at first.
	hasFrozen bool
	metrics   int64 // bytes, or 0 if the file may yet be rewritten
	records   map[string]os.FileInfo
	small     map[string][]byte
}

func newFeed(l *Leader, conn *link.Conn, in *wire.Reader, request message) *feed {
	return &feed{
		leader: l, conn: conn, in: in, out: link.NewOutbox(conn), beat: min(max(request.Beat, minBeat), maxBeat),
		acks: make(chan struct{}, 1), finishing: make(chan struct{}),
		step: -1, hasFrozen: request.HasFrozen, records: make(map[string]os.FileInfo),
	}
}

func (f *feed) close(cause error) { _ = f.out.Close(cause) }
func (f *feed) silent() bool      { return f.conn.Quiet() > f.beat*handshake.BeatsPerTimeout/3 }

// finish has the last copy sent. The ending overtakes any copy that is under way, so that a
// follower on a slow link does not take over a run that has ended.
func (f *feed) finish(ending *Ending) {
	if ending != nil {
		f.out.Urgent(message{End: ending}.frame())
	}
	close(f.finishing)
}

// serve feeds the follower until the link ends, and says why it did.
func (f *feed) serve() error {
	f.conn.SetTimeout(f.beat * handshake.BeatsPerTimeout)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	helpers.Go(func() { f.out.Drain(f.beat) })
	helpers.Go(func() { f.close(f.sendCopies(ctx)) })
	for {
		t, _, err := f.in.Next()
		if err != nil {
			return f.out.Close(err)
		}
		if t == wire.TypeCopy { // A follower says nothing but that it has kept a copy.
			select {
			case f.acks <- struct{}{}:
			default:
			}
		}
	}
}

func (f *feed) sendCopies(ctx context.Context) error {
	var due time.Time
	for {
		began, had := time.Now(), f.step
		if err := f.sendCopy(ctx, Want{Weights: !began.Before(due), UnlessStep: f.step}); err != nil {
			return err
		}
		// The first copy also carries what is sent only once, so it says little of the next.
		if f.step != had && had >= 0 {
			due = time.Now().Add(copyShare * time.Since(began))
		}
		select {
		case <-time.After(feedEvery):
		case <-ctx.Done():
			return ctx.Err()
		case <-f.finishing: // A step that was sent before may have been evaluated since.
			if err := f.sendCopy(ctx, Want{Weights: true, UnlessStep: -1}); err != nil {
				return err
			}
			return errFinished
		}
	}
}

// sendCopy sends whatever the follower lacks, and waits until it has kept that.
func (f *feed) sendCopy(ctx context.Context, want Want) error {
	c, err := f.leader.source.Copy(ctx, want)
	if err != nil {
		return err
	}
	c.Small[approvalsPart], _ = f.leader.pair.Approvals.Bytes() // A list that cannot be read is not passed on.
	header, contents := f.pack(c)
	if len(header.Parts) == 0 {
		return nil
	}
	f.out.Queue(link.Parcel{Done: c.Release, Send: func(w *link.Sender) error { return send(w, header, contents) }})
	select {
	case <-f.acks:
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.Checkpoint != nil {
		f.leader.kept(f, f.step)
	}
	return nil
}

// pack returns the parts of c that the follower lacks, and notes that it will have them.
// Nothing goes before the first checkpoint, since until then the follower's folder is its own.
func (f *feed) pack(c *Copy) (header message, contents []io.Reader) {
	add := func(name string, content io.Reader, size int64) {
		header.Parts, contents = append(header.Parts, part{name, size}), append(contents, content)
	}
	addFiles := func(files map[string][]byte, lacks func(name string) bool) {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if data := files[name]; data != nil && lacks(name) {
				add(name, bytes.NewReader(data), int64(len(data)))
			}
		}
	}
	if c.Checkpoint != nil {
		header = message{Step: c.Step, LastGood: c.LastGood, Saved: c.Saved, MetricsFrom: f.metrics, Flags: f.leader.pair.Flags}
		add(checkpointPart, io.NewSectionReader(c.Checkpoint, 0, c.Checkpoint.Len()), c.Checkpoint.Len())
		lines := max(c.MetricsSize-f.metrics, 0)
		add(rundir.Metrics, io.NewSectionReader(c.Metrics, f.metrics, lines), lines)
		addFiles(c.Files, func(string) bool { return true })
		if c.Frozen != nil && !f.hasFrozen {
			add(rundir.Frozen, c.Frozen, c.Frozen.Size())
		}
		for name, file := range map[string]*os.File{rundir.BestWeights: c.Best, rundir.Samples: c.Samples} {
			if now, err := file.Stat(); err == nil && now.Size() <= partLimits[name] && !unchanged(f.records[name], now) {
				add(name, file, now.Size())
				f.records[name] = now
			}
		}
		f.step, f.hasFrozen = c.Step, true
		if c.Growing {
			f.metrics = c.MetricsSize
		}
	}
	if f.step >= 0 {
		addFiles(c.Small, func(name string) bool { return !bytes.Equal(c.Small[name], f.small[name]) })
		f.small = c.Small
	}
	return header, contents
}

func unchanged(before, now os.FileInfo) bool {
	return before != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

func send(w *link.Sender, header message, contents []io.Reader) error {
	if err := w.Write(header.frame()); err != nil {
		return err
	}
	buffer := make([]byte, chunkSize)
	for i, p := range header.Parts {
		for left := p.Size; left > 0; left -= chunkSize {
			chunk := buffer[:min(left, chunkSize)]
			if _, err := io.ReadFull(contents[i], chunk); err != nil {
				return err
			}
			if err := w.Write(&wire.Chunk{Data: chunk}); err != nil {
				return err
			}
		}
	}
	return nil
}
