package follow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/locate"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

const (
	// spoolBudget is the memory for copies. Past it they wait on disk.
	spoolBudget = 32 << 20

	restAfterFailure = time.Minute
	minPatience      = time.Second
	dialEvery        = 300 * time.Millisecond
	sayWaitingEvery  = 15 * time.Second
)

// A fatal error is one that dialling again will not mend.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// errOutranks says that the other coordinator's claim to the run is the weaker.
var errOutranks = errors.New("the other coordinator's copy of the run is older than this one's")

// Terms say what a follower follows.
type Terms struct {
	Folder    *store.Store
	Recipe    recipe.Request // The leader's run must be the one that this asks for.
	Overwrite bool           // The folder may hold another run, which is then replaced.
	Timeout   time.Duration  // of silence on a link; the leader is lost after a third of it
	Status    status.Run     // what watchers are shown of the job
}

// A Follower is a coordinator's part in a pair while another trains.
type Follower struct {
	pair     *Pair
	terms    Terms
	patience time.Duration
	mirror   *mirror
	pool     *spool.Pool
	heard    time.Time // when the leader was last heard

	// After a copy that could not be kept, no other is asked for until restUntil.
	cannotKeep error
	restUntil  time.Time

	standing atomic.Pointer[handshake.Standing]
	status   atomic.Pointer[status.Run]
}

// Follow returns a follower that holds what its folder does.
func (p *Pair) Follow(t Terms) *Follower {
	f := &Follower{
		pair: p, terms: t, patience: max(t.Timeout/3, minPatience), mirror: openMirror(t.Folder),
		pool: spool.NewPool(t.Folder.Path(rundir.Spool), spoolBudget), heard: time.Now(),
	}
	f.publish("it is looking for the one that does")
	return f
}

// Standing returns the follower's, to any goroutine.
func (f *Follower) Standing() handshake.Standing { return f.pair.complete(*f.standing.Load()) }

// Status returns what watchers see, to any goroutine.
func (f *Follower) Status() *status.Run { return f.status.Load() }

// Control refuses every command, since a follower has no run to apply it to.
func (f *Follower) Control(context.Context, status.Command) error {
	return fmt.Errorf("this coordinator does not train (%s); give the command to the one that does", f.Status().Reason)
}

func (f *Follower) publish(reason string) {
	held, s := f.mirror.held, f.terms.Status
	s.State, s.Reason, s.Step, s.Steps = status.Following, reason, held.Step, f.mirror.plan.Steps
	s.CheckpointStep = f.terms.Folder.NewestStep()
	f.standing.Store(&held)
	f.status.Store(&s)
}

// Run keeps up with the leader. It returns an Ending once the leader has ended the run, and nil
// once this coordinator should take over or ctx has ended. The folder then holds the newest step.
func (f *Follower) Run(ctx context.Context) (*Ending, error) {
	log := f.pair.Log
	defer func() {
		if err := f.mirror.flush(); err != nil {
			log.Warn().Msg(err.Error())
		}
		f.mirror.drop()
	}()
	for said := (time.Time{}); ; sleep(ctx, dialEvery) {
		// A follower that has been asleep must look once before it believes in the silence.
		lost := time.Since(f.heard) >= f.patience
		heard := f.heard
		ending, err := f.attempt(ctx)
		if ending != nil && ending.Diverged && f.mirror.held.Copy {
			f.mirror.rollBack(ending.LastGood)
		}
		switch {
		case ending != nil || ctx.Err() != nil:
			return ending, nil
		case errors.As(err, new(fatal)):
			return nil, err
		case errors.Is(err, errOutranks), lost && f.heard.Equal(heard) && f.pair.paired(f.mirror.held.Run):
			log.Warn().Msgf("taking over at step %d: %v", f.mirror.held.Step, err)
			return nil, nil
		}
		f.publish(status.Label(err.Error()))
		if time.Since(said) >= sayWaitingEvery {
			said = time.Now()
			log.Warn().Msgf("waiting for the coordinator that trains: %v", err)
		}
	}
}

// attempt finds the leader and copies from it. It returns how the run has ended, or else why
// there is nobody to follow now.
func (f *Follower) attempt(ctx context.Context) (*Ending, error) {
	own := f.Standing()
	why := errors.New("no other coordinator answers")
	for _, a := range f.pair.search(ctx, own, true) {
		named := a.Address == f.pair.Named
		switch {
		case named && own.Run == "" && errors.Is(a.Err, link.ErrKeyRefused):
			return nil, fatal{fmt.Errorf("the coordinator at %s takes no follower; run a newer swarm there", a.Address)}
		case named && own.Run == "" && errors.Is(a.Err, link.ErrWrongToken):
			return nil, fatal{fmt.Errorf("the coordinator at %s has another identity; give --identity a copy of its identity file", a.Address)}
		case a.Err != nil:
			if named || f.pair.Named == "" {
				why = a.Err
			}
		case a.Run != own.Run && slices.Contains(a.Ended, own.Run) && !f.terms.Overwrite:
			return nil, fatal{fmt.Errorf("the coordinator at %s has ended the run in %s while this one was away; to follow its next run, give another --out, or --overwrite", a.Address, f.terms.Folder.Root)}
		case a.Run != own.Run && !named:
		default:
			if why = f.judge(a.Address, a.Standing); why == nil {
				return f.copyFrom(ctx, a.Address)
			} else if a.Run == own.Run || errors.As(why, new(fatal)) {
				return nil, why
			}
		}
	}
	return nil, why
}

// judge returns nil if the coordinator at address is one to follow now.
func (f *Follower) judge(address string, other handshake.Standing) error {
	own, folder := f.Standing(), f.terms.Folder
	same := own.Run != "" && other.Run == own.Run
	if same {
		f.heard = time.Now()
	}
	switch {
	case same && own.Outranks(other):
		return errOutranks
	case !other.Leading:
		return fmt.Errorf("the one at %s does not train yet", address)
	case same || !f.mirror.occupied:
		return nil
	case f.pair.paired(own.Run) && !folder.LastEnding().Final() && !slices.Contains(other.Ended, own.Run) && f.terms.Recipe.Repeats(f.mirror.plan):
		// The leader may have lost its folder and begun anew, so even --overwrite leaves this copy.
		return fmt.Errorf("the one at %s now trains another run; to follow that, give this one another --out", address)
	case f.terms.Overwrite:
		return nil
	}
	return fatal{fmt.Errorf("%s holds another run than the one at %s; give another --out, or --overwrite to replace it", folder.Root, address)}
}

// copyFrom keeps what the leader at address sends, until the link ends.
func (f *Follower) copyFrom(ctx context.Context, address string) (*Ending, error) {
	if time.Now().Before(f.restUntil) {
		return nil, f.cannotKeep
	}
	conn, err := link.Dial(ctx, address, f.pair.Credentials)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	r := &receiver{in: wire.NewReader(conn), pool: f.pool}
	leader, err := locate.Exchange(conn, r.in, f.Standing())
	if err == nil {
		err = f.judge(address, leader)
	}
	if err != nil {
		return nil, err
	}

	beat, out := f.patience*3/handshake.BeatsPerTimeout, link.NewOutbox(conn)
	out.Urgent(message{Beat: beat, HasFrozen: f.mirror.hasFrozen(leader.Run)}.frame())
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { out.Drain(beat) })
	conn.SetTimeout(f.patience)
	for first := true; err == nil; first = false {
		var p *parcel
		p, err = r.next()
		arrived := err == nil
		if arrived {
			err = f.keep(p, address, first)
		}
		if err == nil {
			out.Urgent(message{Kept: true}.frame())
		} else if arrived || errors.Is(err, spool.ErrFull) {
			f.cannotKeep, f.restUntil = err, time.Now().Add(restAfterFailure)
		}
	}
	err = out.Close(err)
	f.heard = time.Now().Add(-conn.Quiet())
	if errors.Is(err, io.EOF) {
		err = errors.New("it closed the link")
	}
	return r.ending, fmt.Errorf("the link to %s has ended: %w", address, err)
}

// keep takes in a copy from the leader at address, and releases it.
func (f *Follower) keep(p *parcel, address string, first bool) error {
	small, err := p.files(rundir.Names, rundir.Peers, rundir.Events, rundir.Samples, approvalsPart)
	if err == nil && p.parts[checkpointPart] != nil {
		err = f.keepCheckpoint(p, address, first)
	} else {
		p.release()
	}
	if err != nil {
		return err
	}
	for name, data := range small {
		keep := func(data []byte) error { return f.terms.Folder.KeepFile(name, data) }
		if name == approvalsPart {
			keep = f.pair.Approvals.Merge
		}
		if err := keep(data); err != nil { // The run can be taken over without it.
			f.pair.Log.Warn().Msg(err.Error())
		}
	}
	return nil
}

func (f *Follower) keepCheckpoint(p *parcel, address string, first bool) error {
	plan, err := planOf(p)
	if err == nil && first {
		err = f.checkJob(plan, address)
	}
	if err != nil {
		p.release()
		return err
	}
	if first && p.Flags != f.pair.Flags {
		f.pair.Log.Warn().Msgf("the coordinator at %s has %s, and after a takeover this one goes on with %s", address, status.Label(p.Flags), f.pair.Flags)
	}
	step := p.Step
	if err := f.mirror.take(p, plan, first); err != nil {
		return err
	}
	if first {
		f.terms.Overwrite = false // What the folder now holds is this command's own.
		f.pair.remember(plan.ID, address)
		f.pair.Log.Info().Msgf("following the coordinator at %s from step %d; this one takes over if that one is silent for %v", address, step, f.patience)
	}
	f.publish(fmt.Sprintf("it follows the one at %s, and holds step %d", address, step))
	return nil
}

// checkJob finds out now, and not when the leader is lost, whether this command can go on with its run.
func (f *Follower) checkJob(plan recipe.Plan, address string) error {
	switch resumed, err := f.terms.Recipe.Resume(plan); {
	case err != nil:
		return fatal{fmt.Errorf("cannot follow: the coordinator at %s %w", address, err)}
	case resumed.Goal != plan.Goal:
		return fatal{fmt.Errorf("cannot follow: the coordinator at %s has another --steps, --epochs or --duration; give this one the same job flags", address)}
	}
	return nil
}
