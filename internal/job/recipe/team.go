package recipe

import (
	"cmp"
	"slices"
)

const (
	// Workers are left out only where that should gain this much, and while any speed is
	// only a guess, this much.
	leaveGain, guessedGain = 1.03, 1.5

	// A gain that rests on a link being shared must be this much greater.
	sharedGain = 1.15
)

// A Team is the workers who take local steps.
type Team struct {
	Fleet
	Left []int   // the indexes of those who are left out
	Gain float64 // how many times as long the run would take with them

	// Shared says that the gain rests on their sharing a link, which the team would then have to itself.
	Shared bool
}

// Team picks, of those workers, the ones whose local steps reach a loss soonest. Where the
// steps were asked for, it takes them all.
func (p Plan) Team(workers []Worker, epoch int64) Team {
	team := Team{Gain: 1}
	if p.LocalSteps == AutoSteps && len(workers) > 1 {
		team = p.leaveOut(workers, epoch)
	}
	left := make([]bool, len(workers))
	for _, i := range team.Left {
		left[i] = true
	}
	for i, w := range workers {
		if !left[i] {
			w.Overhead = max(w.Overhead, w.Trip)
			team.Add(w, true)
		}
	}
	return team
}

// leaveOut tries the fastest few workers and the nearest few. Its result's Fleet is empty.
func (p Plan) leaveOut(workers []Worker, epoch int64) Team {
	order, leastGain := make([]int, len(workers)), leaveGain
	var empty Fleet // What even the quickest has waited is no fault of any one link.
	for i, w := range workers {
		order[i] = i
		if w.Guessed {
			leastGain = guessedGain
		}
		if w.Trip > 0 {
			empty.Overhead = min(cmp.Or(empty.Overhead, w.Trip), w.Trip)
		}
	}
	team := Team{Gain: 1}
	for _, better := range []func(a, b int) int{
		func(a, b int) int { return cmp.Compare(workers[b].Speed, workers[a].Speed) },
		func(a, b int) int { return cmp.Compare(workers[a].Overhead, workers[b].Overhead) },
	} {
		tried := slices.SortedStableFunc(slices.Values(order), better)
		fleets, f := make([]Fleet, len(tried)), empty
		for n, i := range tried {
			f.Add(workers[i], true)
			fleets[n] = f
		}
		if best := p.bestOf(fleets, epoch); best.Gain > max(team.Gain, leastGain) {
			team = Team{Left: tried[best.count:], Gain: best.Gain, Shared: best.Shared}
		}
	}
	return team
}

// bestOf returns the soonest of those growing fleets, and its gain over the last. A link
// that is shared looks just like many slow ones, so a smaller fleet may also have less
// overhead, in proportion, and the intake of them all.
func (p Plan) bestOf(fleets []Fleet, epoch int64) (best Team) {
	all := fleets[len(fleets)-1]
	allTime := p.timeToLoss(all, true, epoch)
	for _, f := range fleets {
		shared := f
		shared.Overhead *= float64(f.count) / float64(all.count)
		shared.Speed = min(f.ownSpeed, all.intake)
		apart, together := p.timeToLoss(f, true, epoch), sharedGain*p.timeToLoss(shared, true, epoch)
		if gain := allTime / min(apart, together); gain > best.Gain {
			best = Team{Fleet: f, Gain: gain, Shared: together < apart}
		}
	}
	return best
}
