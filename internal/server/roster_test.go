package server

import (
	"testing"
	"time"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/wire"
)

// A fakeLink leaves its roster when it is closed, as a served link does.
type fakeLink struct {
	peer.Link
	roster *roster
	worker *peer.Worker
	quiet  time.Duration
	cause  error
}

func (l *fakeLink) Quiet() time.Duration { return l.quiet }

func (l *fakeLink) Close(cause error) {
	l.cause = cause
	l.roster.remove(l.worker)
}

func dial(ro *roster, name, session string) (*fakeLink, *wire.Error) {
	l := &fakeLink{roster: ro}
	l.worker = &peer.Worker{Link: l, Name: name, Session: session, Beat: time.Second}
	return l, ro.add(l.worker)
}

func TestClonesGetNamesOfTheirOwnAndKeepThem(t *testing.T) {
	ro := &roster{limit: 9}
	first, _ := dial(ro, "pi", "a")
	second, _ := dial(ro, "pi", "b")
	first.Close(peer.ErrLeft)
	again, _ := dial(ro, "pi", "b")
	restarted, _ := dial(ro, "pi", "c")
	if second.worker.Name != "pi-2" || again.worker.Name != "pi-2" || restarted.worker.Name != "pi" || second.cause == nil || ro.size() != 2 {
		t.Errorf("the names are %s, %s and %s; the old link ended with %v", second.worker.Name, again.worker.Name, restarted.worker.Name, second.cause)
	}
}

func TestFullRosterMakesRoomOnlyForASilentWorkersNamesake(t *testing.T) {
	ro := &roster{limit: 1}
	old, _ := dial(ro, "pi", "a")
	if _, refusal := dial(ro, "pi", "b"); refusal == nil || refusal.Code != wire.CodeTooManyWorkers {
		t.Errorf("beside a live worker, the answer is %v", refusal)
	}
	old.quiet = time.Minute
	if _, refusal := dial(ro, "laptop", "c"); refusal == nil {
		t.Error("a stranger took a silent worker's place")
	}
	if _, refusal := dial(ro, "pi", "b"); refusal != nil || old.cause == nil {
		t.Errorf("a rebooted worker gets %v", refusal)
	}
}
