package simulate

import "github.com/swarm/swarm/internal/job/recipe"

// A run is simulated in two stages. In the first each round stands for itself, since the
// scheduler is then still learning the fleet. The rounds of the second are spread over the rest
// of the run, whose shape changes as it goes. The run's very last round is always simulated.
const (
	// A stage has about this much work, within these bounds on its rounds. A unit of work is one
	// machine's part in one round. A machine that stands by costs idleWork, and a local step stepWork.
	stageWork            = 10_000
	minRounds, maxRounds = 20, 2000
	idleWork, stepWork   = 0.1, 0.02
)

// A sampling is the state of choosing which rounds to simulate.
type sampling struct {
	work float64 // of the first stage so far
	end  int64   // the count of simulated rounds at which the second stage ends; 0 until it begins
}

// repeats returns how many of the run's rounds rd stands for, having taken that many seconds.
func (r *run) repeats(rd *round, seconds float64) int64 {
	s, simulated := &r.sampling, r.tally.SimulatedRounds
	if s.end == 0 {
		work := float64(len(rd.uploads)) + idleWork*float64(len(r.machines)) + stepWork*float64(rd.shape.LocalSteps)
		s.work += work
		if simulated >= maxRounds || simulated >= minRounds && s.work >= stageWork {
			s.end = simulated + min(max(int64(stageWork/work), minRounds), maxRounds)
		}
		return 1
	}
	atThisPace, _ := r.Plan.Next(r.progress, recipe.Round{Samples: int64(rd.shape.Batch), Seconds: seconds / float64(rd.steps())}, r.Epoch)
	left := func(steps int64) int64 { return (steps - r.progress.Step) / rd.steps() }
	share := left(r.expectedSteps(rd, seconds)) / max(s.end-simulated, 1)
	return max(min(share, left(atThisPace)-1), 1)
}
