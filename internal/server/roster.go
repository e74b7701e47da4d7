package server

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

const (
	// maxRemembered bounds the names that are kept for workers that are not connected.
	maxRemembered = 4096

	// A worker that may have restarted waits up to maxListen for a sign of life on the link that
	// has its name. That link has hung once it has missed a beat, and been quiet for minHung.
	maxListen   = 5 * time.Second
	listenEvery = 50 * time.Millisecond
	minHung     = 3 * time.Second
)

// A roster is the workers that are connected. It gives each a name of its own, and the same
// one again whichever side has restarted.
type roster struct {
	limit   int
	changed chan struct{} // It gets a value when the names have changed.

	mu        sync.Mutex
	seats     []*seat // the longest unused first
	byName    map[string]*seat
	bySession map[string]*entry
	size      int
}

type seat struct {
	Seat
	holder *entry // It is nil while nobody of that name is connected.
}

type entry struct {
	*peer.Worker
	key  link.Pin
	tell func(handshake.Standing)
	left chan struct{} // It is closed when the worker is removed.
}

func newRoster(limit int, names Names) *roster {
	ro := &roster{limit: limit, changed: make(chan struct{}, 1), byName: make(map[string]*seat), bySession: make(map[string]*entry)}
	for _, s := range names.Workers[max(0, len(names.Workers)-maxRemembered):] {
		if s.Name = status.Label(s.Name); s.Name != "" && ro.byName[s.Name] == nil {
			ro.byName[s.Name] = &seat{Seat: s}
			ro.seats = append(ro.seats, ro.byName[s.Name])
		}
	}
	if len(ro.seats) > 0 { // A follower needs them even if none changes.
		ro.changed <- struct{}{}
	}
	return ro
}

// add names e's worker and enters it, or refuses it. If the worker takes the place of an
// earlier link, add ends that link and waits until it has been removed.
func (ro *roster) add(e *entry) *wire.Error {
	e.left = make(chan struct{})
	comer := Seat{Given: e.Name, Session: status.Label(e.Session), Machine: status.Label(e.Machine), IP: e.Address.Addr()}
	hung := listen(ro.suspects(comer))

	ro.mu.Lock()
	defer ro.mu.Unlock()
	for old, why := ro.displaced(comer, hung); old != nil; old, why = ro.displaced(comer, hung) {
		ro.mu.Unlock()
		old.Close(why)
		<-old.left
		ro.mu.Lock()
	}
	if ro.size >= ro.limit {
		return peer.Refusal(wire.CodeTooManyWorkers, "the run has its limit of %d workers; raise the coordinator's --max-workers", ro.limit)
	}

	s, _ := ro.likest(comer, nil)
	if s == nil {
		s = &seat{Seat: Seat{Name: ro.freeName(comer.Given)}}
		ro.byName[s.Name], ro.seats = s, append(ro.seats, s)
	}
	comer.Name, e.Name = s.Name, s.Name
	if s.Seat != comer {
		select {
		case ro.changed <- struct{}{}:
		default:
		}
	}
	s.Seat, s.holder = comer, e
	ro.size++
	if e.Session != "" {
		ro.bySession[e.Session] = e
	}
	return nil
}

// likest returns the seat that is likeliest the comer's, among those that are free or whose
// holders have hung. Of equals it takes a free one, and then the latest.
func (ro *roster) likest(comer Seat, hung []*entry) (best *seat, how likeness) {
	for _, s := range ro.seats {
		l := s.likeness(comer)
		available := s.holder == nil || l == sameProcess || slices.Contains(hung, s.holder)
		if l != unlike && available && (l > how || l == how && s.holder == nil) {
			best, how = s, l
		}
	}
	return best, how
}

// suspects returns the connected workers that the comer may be, more likely than any that has left.
func (ro *roster) suspects(comer Seat) (suspects []*entry) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	_, free := ro.likest(comer, nil)
	for _, s := range ro.seats {
		if s.holder != nil && s.holder.Beat > 0 && s.likeness(comer) > free {
			suspects = append(suspects, s.holder)
		}
	}
	return suspects
}

// listen waits until each suspect has been heard from, or one has hung, and returns those that have.
func listen(suspects []*entry) (hung []*entry) {
	for began := time.Now(); len(suspects) > 0 && len(hung) == 0 && time.Since(began) < maxListen; {
		time.Sleep(listenEvery)
		suspects = slices.DeleteFunc(suspects, func(e *entry) bool {
			select {
			case <-e.left:
				return true
			default:
			}
			if e.Quiet() > max(e.Beat*3/2, minHung) {
				hung = append(hung, e)
			}
			return e.Quiet() < time.Since(began)
		})
	}
	return hung
}

// displaced returns an earlier link that has to make way for the comer, and why.
func (ro *roster) displaced(comer Seat, hung []*entry) (*entry, error) {
	switch s, how := ro.likest(comer, hung); {
	case s == nil || s.holder == nil:
	case how == sameProcess:
		return s.holder, errors.New("it has dialled again")
	default:
		return s.holder, errors.New("it has hung, and has been started again")
	}
	for _, s := range ro.seats {
		if old := s.holder; ro.size >= ro.limit && old != nil && s.Given == comer.Given && old.Silent(old.Quiet()) {
			return old, errors.New("another of its name needs its place")
		}
	}
	return nil, nil
}

// freeName returns given if no seat has it. Clones get given-2, given-3 and so on.
func (ro *roster) freeName(given string) string {
	name := given
	for n := 2; ro.byName[name] != nil; n++ {
		name = fmt.Sprintf("%s-%d", given, n)
	}
	return name
}

func (ro *roster) remove(e *entry) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	close(e.left)
	delete(ro.bySession, e.Session)
	s := ro.byName[e.Name]
	s.holder = nil
	ro.size--
	ro.seats = append(slices.DeleteFunc(ro.seats, func(other *seat) bool { return other == s }), s)
	if len(ro.seats)-ro.size > maxRemembered {
		oldest := slices.IndexFunc(ro.seats, func(s *seat) bool { return s.holder == nil })
		delete(ro.byName, ro.seats[oldest].Name)
		ro.seats = slices.Delete(ro.seats, oldest, oldest+1)
	}
}

func (ro *roster) names() (names Names) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	for _, s := range ro.seats {
		names.Workers = append(names.Workers, s.Seat)
	}
	return names
}

func (ro *roster) connected() (entries []*entry) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	for _, s := range ro.seats {
		if s.holder != nil {
			entries = append(entries, s.holder)
		}
	}
	return entries
}

// withSession returns the worker that is connected from a process, or nil.
func (ro *roster) withSession(session string) *peer.Worker {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	if e := ro.bySession[session]; e != nil {
		return e.Worker
	}
	return nil
}

func (ro *roster) count() int {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	return ro.size
}
