package nn

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// Solo runs passes that belong to no task, with all threads in one lane.
type Solo struct {
	team    *kernel.Team
	threads []Thread
	work    func(*kernel.Thread)
}

// NewSolo returns a Solo whose Run calls pass.
func NewSolo(threads int, trace *optrace.Trace, pass func(*Thread)) *Solo {
	s := &Solo{team: kernel.NewTeam(threads)}
	s.threads = make([]Thread, s.team.Size())
	s.threads[0].trace, s.threads[0].weight = trace, 1
	s.work = func(member *kernel.Thread) {
		t := &s.threads[member.ID]
		t.Thread = member
		pass(t)
	}
	return s
}

// Run makes one pass.
func (s *Solo) Run() { s.team.Run(1, s.work) }
