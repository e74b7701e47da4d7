package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Limit says what holds a run back now.
type Limit struct {
	Kind   LimitKind `json:"kind"`
	Worker string    `json:"worker,omitempty"` // the machine at fault, if it is one
	Text   string    `json:"text"`             // one sentence: the limit, then what would help
}

// LimitKind names a limit.
type LimitKind string

// The kinds of limit.
const (
	NoLimit          LimitKind = "none" // no rounds to judge by, or the run is paused or over
	WorkersLimit     LimitKind = "workers"
	ComputeLimit     LimitKind = "compute"
	NetworkLimit     LimitKind = "network"
	StragglerLimit   LimitKind = "straggler"
	HeatLimit        LimitKind = "heat"
	BatchLimit       LimitKind = "batch"
	CoordinatorLimit LimitKind = "coordinator"
)

// Limit judges the run by its state and its recent rounds.
func (r *Run) Limit() Limit {
	switch r.State {
	case Waiting:
		return Limit{Kind: WorkersLimit, Text: fmt.Sprintf("No step is running (%s); to add a machine, run the command that the coordinator printed.",
			cmp.Or(r.Reason, "waiting for workers"))}
	case Paused:
		return Limit{Kind: NoLimit, Text: fmt.Sprintf("The run is paused at step %d; swarm resume carries on.", r.Step)}
	case Following:
		return Limit{Kind: NoLimit, Text: fmt.Sprintf("This coordinator does not train: %s.", r.Reason)}
	case Saving:
		return Limit{Kind: NoLimit, Text: fmt.Sprintf("Training has ended at step %d; %s.", r.Step, cmp.Or(r.Reason, "the model is being saved"))}
	case Stopped:
		return Limit{Kind: NoLimit, Text: fmt.Sprintf("The run was stopped at step %d; the same command with --out %s carries on.", r.Step, r.Out)}
	case Failed:
		return Limit{Kind: NoLimit, Text: fmt.Sprintf("The run failed at step %d: %s.", r.Step, cmp.Or(r.Reason, "see the coordinator's log"))}
	case Finished:
		if len(r.Warnings) > 0 {
			return Limit{Kind: NoLimit, Text: fmt.Sprintf("The run has finished, but %s. Its model is in %s.", strings.Join(r.Warnings, "; and "), r.Out)}
		}
		return Limit{Kind: NoLimit, Text: fmt.Sprintf("The run has finished; its model is in %s.", r.Out)}
	}
	if i := slices.IndexFunc(r.Workers, func(w Worker) bool { return w.State == Silent }); i >= 0 {
		name := r.Workers[i].Name
		if more := r.Count(Silent) - 1; more > 0 {
			return Limit{WorkersLimit, name, fmt.Sprintf("Nothing is arriving from %s and %d more, so their samples go to the others; check the network that they share.", name, more)}
		}
		return Limit{WorkersLimit, name, fmt.Sprintf("Nothing is arriving from %s, so its samples go to the others; check its power and its network.", name)}
	}
	if t := timeRounds(r.Rounds); t.total > 0 {
		return r.judge(t)
	}
	return Limit{Kind: NoLimit, Text: "The first rounds are being measured."}
}

// roundTimes splits rounds' seconds along their critical path, which is the
// lane that ends last and then the coordinator's part.
type roundTimes struct {
	total, compute, network, optimizer float64

	transfer map[string]float64 // network's seconds, by the worker on the path
	delay    map[string]float64 // by how long the last worker outlasted all others
}

func timeRounds(rounds []Round) roundTimes {
	t := roundTimes{transfer: map[string]float64{}, delay: map[string]float64{}}
	for _, round := range rounds {
		if len(round.Lanes) == 0 {
			continue
		}
		last := slices.MaxFunc(round.Lanes, func(a, b Lane) int { return cmp.Compare(a.end(), b.end()) })
		others := 0.0
		for _, lane := range round.Lanes {
			if lane.Worker != last.Worker {
				others = max(others, lane.end())
				continue
			}
			t.compute += lane.Compute
			t.network += lane.Download + lane.Upload
			t.transfer[lane.Worker] += lane.Download + lane.Upload
		}
		// A late lane is a lease given out again, which is not its worker's fault.
		if others > 0 {
			t.delay[last.Worker] += max(0, last.end()-last.Start-others)
		}
		t.total += round.Seconds
		t.optimizer += round.OptimizerSeconds
	}
	return t
}

func (l Lane) end() float64 { return l.Start + l.Download + l.Compute + l.Upload }

// Shares of a round from which a part of it counts as the limit. Computing is
// the useful part, so the others count well before they are the largest.
const (
	overheadShare  = 0.35
	stragglerShare = 0.2
)

func (r *Run) judge(t roundTimes) Limit {
	percent := func(seconds float64) string { return fmt.Sprintf("%.0f%%", 100*min(seconds/t.total, 1)) }
	straggler, delay := largest(t.delay)
	hot := slices.IndexFunc(r.Workers, func(w Worker) bool { return w.State == Working && w.Throttled })
	longer, codec := Remedies(r.LocalSteps > 1, r.Optimizer == "muon")

	switch {
	case t.network >= overheadShare*t.total && t.network >= t.optimizer:
		help := "a cable, or " + longer + ", would help"
		switch {
		case !slices.Contains([]string{"auto", "lowbit", "grid", "coarse"}, r.Compress):
			help = "--compress " + codec + " would send far fewer bytes"
		case r.Schedule == "profile":
			help = "a cable would help"
		}
		if name, seconds := largest(t.transfer); seconds >= 0.75*t.network {
			return Limit{NetworkLimit, name, fmt.Sprintf("The link to %s takes %s of each round; %s.", name, percent(seconds), help)}
		}
		return Limit{Kind: NetworkLimit, Text: fmt.Sprintf("The network takes %s of each round; %s.", percent(t.network), help)}

	case t.optimizer >= overheadShare*t.total:
		return Limit{Kind: CoordinatorLimit, Text: fmt.Sprintf(
			"The coordinator's own work takes %s of each round; %s, or a faster machine for it, would help.", percent(t.optimizer), longer)}

	case delay >= stragglerShare*t.total && (hot < 0 || r.Workers[hot].Name != straggler):
		help := "--schedule balanced would give it a share that it can finish"
		if r.Schedule == "balanced" {
			help = longer + " would let the shares even out"
		}
		return Limit{StragglerLimit, straggler, fmt.Sprintf("The others wait for %s for %s of each round; %s.", straggler, percent(delay), help)}

	case hot >= 0:
		name := r.Workers[hot].Name
		return Limit{HeatLimit, name, fmt.Sprintf("%s is throttling its processor; a fan, or a stronger power supply, would help.", name)}

	case r.Count(Standby) > 0 && r.LocalSteps > 1:
		return Limit{Kind: BatchLimit, Text: fmt.Sprintf("%d of the workers take no part in these rounds; each one's row says why, and what would use it.", r.Count(Standby))}

	case r.Count(Standby) > 0:
		return Limit{Kind: BatchLimit, Text: fmt.Sprintf("Rounds are too short for %d of the workers to take part; a --global-batch above %d would use more of the fleet.",
			r.Count(Standby), r.GlobalBatch)}
	}
	return Limit{Kind: ComputeLimit, Text: fmt.Sprintf("Computing takes %s of each round; more or faster machines would help.", percent(t.compute))}
}

// Remedies returns the way to make rounds longer, and the value of --compress that sends
// little. Naming a batch would end local steps, and neither they nor Muon bear lowbit's noise.
func Remedies(localSteps, muon bool) (longer, codec string) {
	switch {
	case localSteps:
		return "more --local-steps", "auto"
	case muon:
		return "a larger --global-batch", "auto"
	}
	return "a larger --global-batch", "lowbit"
}

// largest returns the entry with the most seconds, and of equals the first by name.
func largest(seconds map[string]float64) (name string, most float64) {
	for _, key := range slices.Sorted(maps.Keys(seconds)) {
		if seconds[key] > most {
			name, most = key, seconds[key]
		}
	}
	return name, most
}
