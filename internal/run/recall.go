package run

import (
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// saveEventsEvery spares the disk when events come thick and fast.
const saveEventsEvery = 2 * time.Second

// savedEvents is events.json: what watchers should still see after a restart.
type savedEvents struct {
	Run    string         `json:"run"`
	Paused bool           `json:"paused,omitempty"`
	Events []status.Event `json:"events"`
}

// restoreEvents puts the events of earlier coordinators before this one's, and keeps their pause.
func (r *Run) restoreEvents() {
	var saved savedEvents
	// A run that has taken no step gets a new id each time, so its events are known by the empty folder.
	if r.config.Store.ReadJSON(rundir.Events, &saved) != nil || r.origin.replaces || r.origin.resumed && saved.Run != r.plan.ID {
		return
	}
	for i := range saved.Events {
		saved.Events[i].Text = fmt.Sprintf("%.500s", status.Printable(saved.Events[i].Text))
	}
	r.journal.events = lastOf(append(saved.Events, r.journal.events...), maxEvents)
	if saved.Paused {
		r.unpaused, r.phase, r.saver.paused = r.phase, paused, true
		r.journal.warnf("the run is still paused at step %d; swarm resume carries on", r.progress.Step)
	}
}

func (r *Run) eventsFile() []byte {
	return rundir.JSON(savedEvents{Run: r.plan.ID, Paused: r.saver.paused, Events: r.journal.events})
}

// saveEvents writes the events now. Only a command makes it do so in a folder that holds
// earlier work, before the run has any of its own.
func (r *Run) saveEvents(commanded bool) {
	if r.ownsFolder() || commanded && !r.origin.replaces {
		r.journal.unsaved, r.saver.eventsAt = false, r.clock.Now()
		r.config.Store.Write(rundir.Events, r.eventsFile())
	}
}

func (r *Run) saveEventsIfDue() {
	if r.journal.unsaved && !r.phase.over() && r.clock.Now()-r.saver.eventsAt >= saveEventsEvery {
		r.saveEvents(false)
	}
}
