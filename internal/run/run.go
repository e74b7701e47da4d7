// Package run trains one job on the workers that a server hands it.
//
// One goroutine owns a run. It takes an event, gives it to the part whose state it
// concerns, and carries out what the parts then ask for. The run itself holds only the
// phase, the plan and the progress. Its parts are:
//
//	fleet    fleet.go     the workers, and the scheduler that divides rounds among them
//	feeder   feed.go      the bytes that keep their replicas current
//	rounds   round.go     the open round, its leases and their results
//	model    model.go     the learner, and what a worker's model must match
//	shaper   shape.go     the batch and the local steps of the next round
//	health   health.go    whether the loss is sound
//	best     best.go      the weights of the lowest held-out loss
//	trials   trial.go     what the model writes or confuses as it learns
//	saver    save.go      when to take a checkpoint
//	history  history.go   what watchers are shown, with journal.go, outlook.go and recall.go
//
// phase.go says what follows what, and step.go is one step from end to end. copy.go
// serves a second coordinator.
package run

import (
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/console"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	// spoolBudget is the memory for uploads, and again for deltas and snapshots.
	// Past it they wait on disk, so it bounds memory whatever the fleet's size.
	spoolBudget = 16 << 20

	tickEvery    = 200 * time.Millisecond
	queuedEvents = 256
)

// Config describes a run. Every setting has been checked, and has its default filled in.
type Config struct {
	Job       *job.Job
	Store     *store.Store
	Recipe    recipe.Request
	Overwrite bool
	MayRound  bool   // See handshake.Welcome.
	Data      string // the data's name, for people

	Policy     schedule.Policy
	Codecs     Codecs
	MinWorkers int
	Volunteers peer.VolunteerTerms
	Timeout    time.Duration // of silence on a link
	Insecure   bool

	EvalEvery, CheckpointEvery int64 // steps; 0 leaves it to the run
	EvalSamples                int64
	Patience                   int // evaluations without a better one that end the run, or 0

	Started   func()                 // It may be nil.
	RetrySave func() context.Context // See coordinator.Config.

	Log      zerolog.Logger
	Terminal io.Writer
}

// A Run is one job's training. Its exported methods say which goroutines may call them.
type Run struct {
	// These do not change, or are safe for any goroutine.
	config   Config
	host     *peer.Host
	clock    *clock
	traffic  link.Traffic
	status   atomic.Pointer[status.Run]
	standing atomic.Pointer[handshake.Standing]
	own      chan event
	commands chan commanded // They have their own way in, so that no number of them can hold up the store.
	done     chan struct{}
	helpers  sync.WaitGroup // goroutines that work for the run

	// The rest belong to the goroutine that calls Train.
	phase    phase
	unpaused phase // what a pause returns to
	plan     recipe.Plan
	progress recipe.Progress
	origin   origin
	ending   ending
	farewell farewell

	fleet      *fleet
	rounds     *rounds
	model      *model  // It is nil until a worker has supplied a model that workers define.
	feeder     *feeder // It is nil for as long as model is.
	shaper     shaper
	health     health
	evaluation evaluation
	best       best
	trials     trials
	saver      saver
	history    history
	countdown  countdown
	journal    *journal
	display    *console.Progress
}

// Open resumes the run in the store's folder, or else prepares a new one. It changes
// no file.
func Open(c Config) (*Run, error) {
	r := &Run{config: c, clock: newClock(), own: make(chan event, queuedEvents), done: make(chan struct{}), commands: make(chan commanded), display: console.NewProgress(c.Terminal, c.Log)}
	r.helpers.Go(func() { r.clock.watch(r.done) })
	r.journal = newJournal(c.Log, r.clock.Now, &r.progress.Step)
	r.fleet = newFleet(c, r.clock, r.journal)
	r.host = &peer.Host{
		Uploads: spool.NewPool(c.Store.Path(rundir.Spool), spoolBudget), Now: r.clock.Now, Volunteers: c.Volunteers,
		Inbox: make(chan peer.Message, queuedEvents), Done: r.done,
	}
	r.trials.lastStep = -1
	incarnation := rand.Uint64()
	r.rounds = newRounds(r.fleet, c.Job.Spec, incarnation)
	c.Store.Failed = func(err error) { r.offer(writeFailed{err}) }

	if err := r.restore(); err != nil {
		r.Halt()
		r.Close()
		return nil, err
	}
	r.host.Job = handshake.Welcome{
		Run: r.plan.ID, Epoch: r.nextEpoch(), Incarnation: incarnation, Capabilities: handshake.Capabilities(),
		Spec: c.Job.Spec, Seed: r.plan.Seed, Timeout: c.Timeout, Insecure: c.Insecure, Feedback: c.Codecs.usesFeedback(),
		LocalSteps: r.plan.MayStepLocally(), MayRound: c.MayRound, Cacheable: samples.Cacheable(c.Job.Train, c.Job.Eval),
	}
	r.restoreEvents()
	r.publish()
	return r, nil
}

// Host returns the run as its links see it.
func (r *Run) Host() *peer.Host { return r.host }

// Traffic returns the count that the run's links add their bytes to.
func (r *Run) Traffic() *link.Traffic { return &r.traffic }

// Train runs until the job is done, a stop command comes, or ctx ends, and saves what
// the run has earned. If the cause of ctx's end is an [Abort], the run has failed.
func (r *Run) Train(ctx context.Context) (Outcome, error) {
	defer context.AfterFunc(ctx, func() { r.post(interrupted{context.Cause(ctx)}) })()
	r.loop(func() bool { return r.phase == ended })
	r.display.Close()
	return r.ending.outcome, r.ending.err
}

// loop handles events until done.
func (r *Run) loop(done func() bool) {
	ticker, alarm := time.NewTicker(tickEvery), time.NewTimer(0)
	defer ticker.Stop()
	defer alarm.Stop()
	for r.advance(); !done(); r.advance() {
		alarm.Reset(min(r.fleet.sched.Alarm()-r.clock.Now(), time.Hour))
		select {
		case m := <-r.host.Inbox:
			r.receive(m)
		case e := <-r.own:
			r.handle(e)
		case c := <-r.commands:
			r.obey(c)
		case <-alarm.C:
			r.catchUp()
		case <-ticker.C:
			r.catchUp()
			r.tick()
		}
	}
}

// catchUp handles the messages that are already waiting, so that no worker is blamed
// for the time that the run itself was busy.
func (r *Run) catchUp() {
	for range len(r.host.Inbox) {
		r.receive(<-r.host.Inbox)
	}
}

// tick does what is due by the clock.
func (r *Run) tick() {
	for _, m := range r.fleet.members {
		r.fleet.checkSilence(m)
		if r.fleet.reinstateIfDue(m) {
			r.feeder.feed(m)
		}
	}
	r.checkOutage()
	r.checkTakers()
	r.checkSpools()
	if !r.phase.over() {
		r.fleet.reviewWaiting(r.started())
	}
	r.exportBestIfDue()
	r.saveEventsIfDue()
	state, _ := r.state()
	r.countdown.update(r.clock.Now(), r.trainingLeft(), state)
	r.tickEnding()
	r.publish()
}

// checkSpools says when a disk has failed under them, since memory then stands in.
func (r *Run) checkSpools() {
	err := r.host.Uploads.DiskError()
	if r.feeder != nil && err == nil {
		err = r.feeder.pool.DiskError()
	}
	if err != nil {
		r.journal.incident(status.CountFailedSpool, "transfers cannot wait on disk (%v), so they wait in memory, up to a limit; free some room in %s", err, r.config.Store.Root)
	}
}

// Halt stops taking messages, so that the links that post them can end.
func (r *Run) Halt() {
	close(r.done)
	r.trials.hurry(0)
	for _, m := range r.fleet.members {
		m.Close(peer.ErrLeft)
	}
}

// Close frees what the run holds. It follows Halt, and the end of every link.
func (r *Run) Close() {
	r.helpers.Wait()
	r.config.Store.Flush()
	for range len(r.host.Inbox) {
		peer.Discard((<-r.host.Inbox).Event)
	}
	for range len(r.own) {
		if e, ok := (<-r.own).(snapshotTaken); ok {
			e.content.Release()
		}
	}
	r.rounds.close()
	r.feeder.close()
}
