package coordinator

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/store/checkpoint"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/console"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	// spoolBudget is the memory for uploads, and again for deltas and snapshots.
	// Past it they wait on disk, so it bounds memory whatever the fleet's size.
	spoolBudget = 16 << 20

	tickEvery = 200 * time.Millisecond
)

// A run is a coordinator's state. The fields down to events never change, or are
// safe for any goroutine. The rest belong to the one that calls train.
type run struct {
	settings
	job         *job.Job
	dir         *rundir.Dir
	store       checkpoint.Store
	gossip      *gossip.Node
	incarnation uint64
	began       time.Time

	uploadPool, deltaPool *spool.Pool
	traffic               link.Traffic
	shape                 atomic.Pointer[shape] // nil until the model is defined
	status                atomic.Pointer[status.Run]
	done                  chan struct{} // closed when the owner takes no more events
	events                chan func()

	// The model. readers counts the goroutines that are copying it, for which an
	// update must wait.
	model    *learner.Model
	readers  sync.WaitGroup
	supplier *peer // the worker that is sending a new model
	deltas   deltaLog
	snapshot *content
	copying  bool // a snapshot is being taken
	downlink compress.Codec

	// The fleet.
	sched  *schedule.Scheduler
	peers  map[schedule.WorkerID]*peer
	roster roster
	speeds speeds
	lastID schedule.WorkerID

	gossipPeers []string
	recoding    recoding

	// The job's progress.
	plan     plan
	progress progress
	health   health
	round    *round // nil between rounds
	results  map[int64]*result
	evalDue  bool
	line     *rundir.Line // the last step's, until its evaluation is in
	metrics  *rundir.Metrics
	saver    saver

	resumed    bool // the folder has trained before
	started    bool // --min-workers has been met
	paused     bool
	waiting    waiting
	ending     *ending
	over       bool          // no more rounds
	written    bool          // and the model is saved, so watchers may hear of it
	dismissing bool          // and workers are being told
	dialsDue   time.Duration // when workers that lost their links will have dialled
	sentHome   int
	loadErrors int // workers whose model code failed to load

	history history
	display *console.Progress
}

func newRun(s settings, j *job.Job, dir *rundir.Dir) *run {
	return &run{
		settings: s, job: j, dir: dir, store: checkpoint.Store(dir.Path(rundir.Checkpoints)),
		incarnation: rand.Uint64(), began: time.Now(),
		uploadPool: spool.NewPool(dir.Path(rundir.Spool), spoolBudget),
		deltaPool:  spool.NewPool(dir.Path(rundir.Spool), spoolBudget),
		done:       make(chan struct{}), events: make(chan func(), 256),

		downlink: s.downlinks[0],
		sched:    schedule.New(s.policy),
		peers:    make(map[schedule.WorkerID]*peer),
		speeds:   loadSpeeds(j.Spec),
		results:  make(map[int64]*result),
		progress: progress{Counts: make(map[string]int64)},
		display:  console.NewProgress(s.Terminal, s.Log),
	}
}

func (r *run) now() time.Duration { return time.Since(r.began) }

// post has the owner call f. It reports false if the run is gone.
func (r *run) post(f func()) bool {
	select {
	case r.events <- f:
		return true
	case <-r.done:
		return false
	}
}

// call is post that waits until f has run, and the run has acted on it.
func (r *run) call(f func()) bool {
	called := make(chan struct{})
	if !r.post(func() { f(); r.advance(); close(called) }) {
		return false
	}
	select {
	case <-called:
		return true
	case <-r.done:
		return false
	}
}

// train runs rounds until the run ends, and says how it did.
func (r *run) train(ctx context.Context) ending {
	defer context.AfterFunc(ctx, func() { r.post(func() { r.stop(interrupted) }) })()
	r.loop(func() bool { return r.over })
	return *r.ending
}

// loop handles events until done.
func (r *run) loop(done func() bool) {
	ticker, alarm := time.NewTicker(tickEvery), time.NewTimer(0)
	defer ticker.Stop()
	defer alarm.Stop()
	for r.advance(); !done(); r.advance() {
		alarm.Reset(min(r.sched.Alarm()-r.now(), time.Hour))
		select {
		case event := <-r.events:
			event()
		case <-alarm.C:
			r.catchUp()
		case <-ticker.C:
			r.catchUp()
			r.tick()
		}
	}
}

// catchUp handles the events that are already waiting, so that no worker is
// blamed for the time that the owner itself was busy.
func (r *run) catchUp() {
	for range len(r.events) {
		(<-r.events)()
	}
}

// tick does what is due by the clock.
func (r *run) tick() {
	for _, p := range r.peers {
		if p.legacy != nil {
			r.remind(p)
		} else {
			r.listenFor(p)
		}
	}
	r.reviewWaiting()
	if e := r.ending; e != nil && !r.over && (r.now() >= e.deadline || r.waiting.reason != "") {
		r.finishNow()
	}
	r.publish()
}

// close frees what the run still holds, once its goroutines have ended.
func (r *run) close() {
	for _, p := range r.peers {
		r.leave(p, nil)
	}
	r.catchUp()
	r.readers.Wait()
	for _, res := range r.results {
		res.release()
	}
	r.deltas.clear()
	r.dropSnapshot()
	if s := r.shape.Load(); s != nil {
		s.frozen.release()
	}
	if r.metrics != nil {
		_ = r.metrics.Close()
	}
}
