package server

import (
	"encoding/json"
	"net/netip"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/wire"
)

// A fakeLink leaves its roster when it is closed, as a served link does.
type fakeLink struct {
	peer.Link
	*entry
	roster *roster
	hungAt time.Time
	cause  error
}

func (l *fakeLink) Quiet() time.Duration {
	if l.hungAt.IsZero() {
		return 0
	}
	return time.Since(l.hungAt)
}

func (l *fakeLink) Close(cause error) {
	l.cause = cause
	l.roster.remove(l.entry)
}

// A comer is a worker's name, process, machine and the last byte of its address.
type comer struct {
	name, session, machine string
	host                   byte
}

func (c comer) dial(ro *roster) (*fakeLink, *wire.Error) {
	l := &fakeLink{roster: ro}
	l.entry = &entry{Worker: &peer.Worker{
		Link: l, Name: c.name, Session: c.session, Machine: c.machine, Beat: 2 * time.Second,
		Address: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, c.host}), 1),
	}}
	return l, ro.add(l.entry)
}

func (c comer) gets(t *testing.T, ro *roster, name string) *fakeLink {
	t.Helper()
	l, refusal := c.dial(ro)
	if refusal != nil || l.Name != name {
		t.Fatalf("%v gets the name %s, not %s (%v)", c, l.Name, name, refusal)
	}
	return l
}

func restarted(t *testing.T, ro *roster) *roster {
	var names Names
	if err := json.Unmarshal(ro.names().encode(), &names); err != nil {
		t.Fatal(err)
	}
	return newRoster(ro.limit, names)
}

func TestClonesGetNamesOfTheirOwnAndKeepThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ro := newRoster(9, Names{})
		first := comer{"pi", "a", "", 1}.gets(t, ro, "pi")
		second := comer{"pi", "b", "", 1}.gets(t, ro, "pi-2")
		first.Close(peer.ErrLeft)
		comer{"pi", "b", "", 1}.gets(t, ro, "pi-2")
		comer{"pi", "c", "", 7}.gets(t, ro, "pi")
		comer{"pi-2", "d", "", 8}.gets(t, ro, "pi-2-2")
		if second.cause == nil || ro.count() != 3 {
			t.Errorf("%d are connected, and the old link ended with %v", ro.count(), second.cause)
		}
	})
}

func TestClonesKeepTheirNamesWhicheverSideRestarts(t *testing.T) {
	// Cards that were copied after their first start have one machine between them.
	for _, machines := range [][3]string{{"x", "y", "z"}, {"x", "x", "x"}, {}} {
		synctest.Test(t, func(t *testing.T) {
			ro, names := newRoster(9, Names{}), []string{"pi", "pi-2", "pi-3"}
			for i, name := range names {
				comer{"pi", "first " + name, machines[i], byte(i)}.gets(t, ro, name)
			}
			for _, process := range []string{"first ", "second "} {
				ro = restarted(t, ro)
				for _, i := range []int{1, 2, 0} {
					comer{"pi", process + names[i], machines[i], byte(i)}.gets(t, ro, names[i])
				}
			}
		})
	}
}

func TestMachineKeepsItsNameAtAnotherAddress(t *testing.T) {
	ro := newRoster(9, Names{})
	comer{"pi", "a", "x", 1}.gets(t, ro, "pi").Close(peer.ErrLeft)
	comer{"pi", "b", "y", 2}.gets(t, ro, "pi-2").Close(peer.ErrLeft)
	comer{"pi", "c", "x", 2}.gets(t, ro, "pi")
	comer{"pi", "d", "y", 1}.gets(t, ro, "pi-2")
}

func TestHungWorkerReturnsAsItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ro := newRoster(9, Names{})
		old := comer{"beta", "a", "x", 1}.gets(t, ro, "beta")
		old.hungAt = time.Now()
		comer{"beta", "b", "y", 2}.gets(t, ro, "beta-2")
		if old.cause != nil {
			t.Error("another machine took a hung worker's place")
		}
		comer{"beta", "c", "x", 1}.gets(t, ro, "beta")
		if old.cause == nil {
			t.Error("the hung link stays")
		}
	})
}

func TestFullRosterMakesRoomOnlyForASilentWorkersNamesake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ro := newRoster(1, Names{})
		old := comer{"pi", "a", "x", 1}.gets(t, ro, "pi")
		rebooted := comer{"pi", "b", "y", 2}
		if _, refusal := rebooted.dial(ro); refusal == nil || refusal.Code != wire.CodeTooManyWorkers {
			t.Errorf("beside a live worker, the answer is %v", refusal)
		}
		old.hungAt = time.Now().Add(-time.Minute)
		if _, refusal := (comer{"laptop", "c", "z", 3}).dial(ro); refusal == nil {
			t.Error("a stranger took a silent worker's place")
		}
		if _, refusal := rebooted.dial(ro); refusal != nil || old.cause == nil {
			t.Errorf("a rebooted worker gets %v", refusal)
		}
	})
}

func TestNamesOfThoseWhoLeftAreBounded(t *testing.T) {
	ro := newRoster(9, Names{})
	for i := range maxRemembered + 10 {
		name := strconv.Itoa(i)
		comer{name, name, name, 1}.gets(t, ro, name).Close(peer.ErrLeft)
	}
	if names := ro.names().Workers; len(names) != maxRemembered || names[0].Name != "10" {
		t.Errorf("%d names are kept, from %s on", len(names), names[0].Name)
	}
}
