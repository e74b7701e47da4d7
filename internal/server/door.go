package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
)

// removalGrace is how long a worker that is removed has to read why.
const removalGrace = time.Second

var errRemoved = errors.New("its owner has removed it")

// serveAsker holds a stranger's request to join, on its own goroutine.
func (l *leading) serveAsker(conn *link.Conn, admitted func()) {
	if err := l.desk.Serve(conn, admitted); err != nil {
		l.refused(conn.RemoteAddr(), err)
	}
}

func (l *leading) asked(r status.Request) {
	l.say(fmt.Sprintf("%q at %s asks to join, with the code %s; if that machine shows the same, let it in with swarm approve %[3]s", r.Name, r.Address, r.FullCode()))
}

// Access implements [dashboard.Doorkeeper].
func (l *leading) Access() (status.Access, error) {
	approved, _, err := l.approved()
	return status.Access{Asking: append([]status.Request{}, l.desk.Waiting()...), Approved: approved}, err
}

// approved returns the workers that have been let in, and the key of each. Workers that share
// a key are listed one by one while they are connected.
func (l *leading) approved() (workers []status.Approved, keys []link.Pin, err error) {
	names := make(map[link.Pin][]string)
	for _, e := range l.roster.connected() {
		names[e.key] = append(names[e.key], e.Name)
	}
	approvals, err := l.keys.Approvals.List()
	workers = []status.Approved{}
	for _, a := range approvals {
		if len(names[a.Key]) == 0 {
			workers, keys = append(workers, status.Approved{Key: a.Key.Fingerprint(), Name: status.Label(a.Name)}), append(keys, a.Key)
		}
		for _, name := range names[a.Key] {
			workers, keys = append(workers, status.Approved{Key: a.Key.Fingerprint(), Name: name, Connected: true}), append(keys, a.Key)
		}
	}
	return workers, keys, err
}

// Approve implements [dashboard.Doorkeeper].
func (l *leading) Approve(ctx context.Context, code string) (status.Request, error) {
	r, err := l.desk.Approve(ctx, code)
	if err == nil {
		l.say(fmt.Sprintf("approved %q at %s", r.Name, r.Address))
	}
	return r, err
}

// Remove implements [dashboard.Doorkeeper].
func (l *leading) Remove(worker string) (status.Approved, error) {
	workers, keys, err := l.approved()
	if err != nil {
		return status.Approved{}, err
	}
	found := -1
	for i, w := range workers {
		switch {
		case w.Name != worker && w.Key != strings.ToLower(worker):
		case found >= 0 && keys[found] != keys[i]:
			return w, fmt.Errorf("several approved workers are named %q; give the key of one, which swarm approve lists", worker)
		default:
			found = i
		}
	}
	if found < 0 {
		if slices.ContainsFunc(l.roster.connected(), func(e *entry) bool { return e.Name == worker }) {
			return status.Approved{}, fmt.Errorf("%q was not approved, but holds the join token; only a new identity shuts that out", worker)
		}
		return status.Approved{}, fmt.Errorf("no approved worker has the name or key %.80q; swarm approve lists them", worker)
	}

	if err := l.keys.Approvals.Remove(keys[found]); err != nil {
		return workers[found], err
	}
	l.say(fmt.Sprintf("removed %q, which needs a new approval to join again", workers[found].Name))
	for _, e := range l.roster.connected() {
		if e.key == keys[found] {
			e.Send(peer.Refuse{Why: errRemoved})
			time.AfterFunc(removalGrace, func() { e.Close(errRemoved) })
		}
	}
	return workers[found], nil
}
