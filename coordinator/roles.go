package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/swarm/swarm/internal/follow"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/run"
	"github.com/swarm/swarm/internal/server"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/console"
	"github.com/swarm/swarm/internal/watch/status"
)

// errSwitch is what a role returns when the coordinator is to play the other one.
var errSwitch = errors.New("the coordinator changes its role")

// A player is a coordinator that leads or follows, and may change between the two any
// number of times. It holds its job, ports and folder throughout.
type player struct {
	settings
	job    *job.Job
	server *server.Server
	folder *store.Store

	// These are set by the first role, once it has found nothing wrong with the folder.
	keys    server.Keys
	pair    *follow.Pair
	invited bool
}

func (p *player) play(ctx context.Context) (Summary, error) {
	role, other := p.lead, p.follow
	if p.Follow != "" {
		role, other = other, role
	}
	for {
		summary, err := role(ctx)
		if !errors.Is(err, errSwitch) {
			return summary, err
		}
		role, other = other, role
		p.folder = p.folder.Reopen()
		p.Overwrite = false // What the folder holds is by now this command's own work.
	}
}

// lead trains the run, until it ends or another coordinator turns out to outrank this one.
func (p *player) lead(ctx context.Context) (Summary, error) {
	r, err := run.Open(p.runConfig(ctx, p.job, p.folder))
	if err != nil {
		return Summary{}, err
	}
	stop := func() {}
	defer func() {
		r.Halt()
		stop()
		r.Close()
	}()
	if err := p.loadKeys(); err != nil {
		return Summary{}, err
	}

	training, supersede := context.WithCancelCause(ctx)
	defer supersede(nil)
	leader := p.pair.Lead(r, supersede)
	if leader.Look(ctx, true); errors.Is(context.Cause(training), follow.ErrSuperseded) {
		return Summary{}, p.standDown(training)
	}
	var memory server.Memory
	_ = p.folder.ReadJSON(rundir.Peers, &memory.Seeds) // A first run has neither.
	_ = p.folder.ReadJSON(rundir.Names, &memory.Names)
	memory.Seeds = slices.Concat(p.Join, memory.Seeds)
	stop = p.server.Lead(r, p.keys, leader, memory)
	p.invite()

	outcome, err := r.Train(training)
	if outcome.Superseded {
		return Summary{}, p.standDown(training)
	}
	p.report(outcome, err)
	var ending *follow.Ending
	if !outcome.Interrupted {
		ending = &follow.Ending{State: outcome.Status.State, Step: outcome.Status.Step, Error: outcome.Status.Reason, Diverged: outcome.Diverged, LastGood: outcome.LastGood}
	}
	told, cancel := leader.End(ending)
	defer cancel()
	r.Dismiss(told)
	return outcome.Summary, err
}

func (p *player) standDown(training context.Context) error {
	p.Log.Warn().Msgf("standing down: %v; this one now follows it, and keeps its own checkpoints", context.Cause(training))
	return errSwitch
}

// follow keeps a copy of another coordinator's run, until that ends the run or is lost.
func (p *player) follow(ctx context.Context) (Summary, error) {
	if err := p.loadKeys(); err != nil {
		return Summary{}, err
	}
	c := p.runConfig(ctx, p.job, p.folder)
	follower := p.pair.Follow(follow.Terms{
		Folder: p.folder, Recipe: c.Recipe, Overwrite: p.Overwrite, Timeout: c.Timeout,
		Status: status.Run{Model: p.job.Spec.Name, Data: c.Data, Out: p.folder.Root, Schedule: string(c.Policy), Compress: c.Codecs.Name},
	})
	stop := p.server.Follow(follower, p.keys)
	p.invite()
	ending, err := follower.Run(ctx)
	stop()

	step := p.folder.NewestStep()
	summary := Summary{State: string(status.Stopped), Out: p.folder.Root, Steps: step, CheckpointStep: step}
	switch {
	case err != nil:
		return Summary{}, err
	case ctx.Err() != nil:
		p.Log.Info().Msgf("stopped following; %s has the run up to step %d", p.folder.Root, step)
		return summary, nil
	case ending == nil:
		return Summary{}, errSwitch
	case ending.State == status.Failed:
		summary.State, summary.Error = string(status.Failed), status.Label(ending.Error)
		return summary, fmt.Errorf("the run has failed on the other coordinator: %s; %s has it up to step %d", summary.Error, p.folder.Root, step)
	case step != ending.Step || step == 0:
		p.Log.Warn().Msgf("the other coordinator has ended the run at step %d, and has its result; %s has it only up to step %d", ending.Step, p.folder.Root, step)
		return summary, nil
	}
	return p.conclude(ctx, ending.State)
}

// conclude writes the model and the report from a copy of the run's last step.
func (p *player) conclude(ctx context.Context, state status.State) (Summary, error) {
	p.folder, p.Overwrite = p.folder.Reopen(), false
	p.Log.Info().Msg("the other coordinator has ended the run; writing its result here too")
	r, err := run.Open(p.runConfig(ctx, p.job, p.folder))
	if err != nil {
		return Summary{}, err
	}
	defer r.Close()
	defer r.Halt()
	outcome, err := r.Conclude(state)
	p.report(outcome, err)
	return outcome.Summary, err
}

func (p *player) report(outcome run.Outcome, err error) {
	if p.Output != nil && err == nil {
		console.Report(p.Output, outcome.Status)
		if s := outcome.Status; s.Result != nil && s.ModelStep == s.Step {
			p.job.Report(p.Output, s.Result.Use, p.Log)
		}
		console.Closing(p.Output, outcome.Status)
		if outcome.Repeated {
			fmt.Fprint(p.Output, repeatedAdvice)
		}
	}
}

const repeatedAdvice = `This run had already finished, so nothing was trained. To train it further, give more --steps, --epochs or --duration.
To start a new run, give another --out, or --overwrite; under Docker Compose, run docker compose down --volumes first.
`
