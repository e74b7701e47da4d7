package server

import (
	"errors"
	"fmt"
	"sync"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/wire"
)

// maxRemembered bounds the names that are kept for workers that may dial again.
const maxRemembered = 4096

// A roster is the workers that are connected. It gives each a name of its own, and
// the same one again to a process that dials again.
type roster struct {
	limit int

	mu        sync.Mutex
	byName    map[string]*entry
	bySession map[string]*entry
	lastNames map[string]string // of processes that have left, by session
}

type entry struct {
	*peer.Worker
	given string        // the name that it registered with
	left  chan struct{} // It is closed when the worker is removed.
}

// add names w and enters it, or refuses it. If w takes the place of an earlier link,
// add ends that link and waits until it has been removed.
func (ro *roster) add(w *peer.Worker) *wire.Error {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	for old, why := ro.displaced(w); old != nil; old, why = ro.displaced(w) {
		ro.mu.Unlock()
		old.Close(why)
		<-old.left
		ro.mu.Lock()
	}
	if len(ro.byName) >= ro.limit {
		return peer.Refusal(wire.CodeTooManyWorkers, "the run has its limit of %d workers; raise the coordinator's --max-workers", ro.limit)
	}
	if ro.byName == nil {
		ro.byName, ro.bySession, ro.lastNames = make(map[string]*entry), make(map[string]*entry), make(map[string]string)
	}
	e := &entry{Worker: w, given: w.Name, left: make(chan struct{})}
	w.Name = ro.freeName(e)
	ro.byName[w.Name] = e
	if w.Session != "" {
		ro.bySession[w.Session] = e
	}
	return nil
}

// displaced returns an earlier link that has to make way for w, and why.
func (ro *roster) displaced(w *peer.Worker) (*entry, error) {
	if old := ro.bySession[w.Session]; old != nil {
		return old, errors.New("it has dialled again")
	}
	if len(ro.byName) < ro.limit {
		return nil, nil
	}
	for _, old := range ro.byName {
		if old.given == w.Name && old.Silent(old.Quiet()) { // The machine may have lost power, and started again.
			return old, errors.New("another of its name needs its place")
		}
	}
	return nil, nil
}

// freeName returns the name that e's process last had, or else the one that it gave.
// Clones, which give the same name, get name-2, name-3 and so on.
func (ro *roster) freeName(e *entry) string {
	if last, ok := ro.lastNames[e.Session]; ok && ro.byName[last] == nil {
		return last
	}
	name := e.given
	for n := 2; ro.byName[name] != nil; n++ {
		name = fmt.Sprintf("%s-%d", e.given, n)
	}
	return name
}

func (ro *roster) remove(w *peer.Worker) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	close(ro.byName[w.Name].left)
	delete(ro.byName, w.Name)
	delete(ro.bySession, w.Session)
	if len(ro.lastNames) >= maxRemembered {
		clear(ro.lastNames)
	}
	if w.Session != "" {
		ro.lastNames[w.Session] = w.Name
	}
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

func (ro *roster) size() int {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	return len(ro.byName)
}
