package coordinator

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// maxGoneRows bounds the workers that are remembered after they have left.
const maxGoneRows = 4096

// A row is a worker across its restarts.
type row struct {
	status.Worker
	given    string // the name that it registered with
	session  string
	peer     *peer // nil while it is gone
	aside    string
	up, down meter

	round int64 // the last in which it committed
}

// A roster is every worker that the run has had, in the order they first joined.
type roster struct {
	rows    []*row
	byGiven map[string][]*row
	taken   map[string]bool
	gone    int
}

func (ro *roster) named(given string) []*row { return ro.byGiven[given] }

// add makes a row for a worker that is gone. Clones, which give the same name,
// get name-2, name-3 and so on.
func (ro *roster) add(given, name string) *row {
	if ro.byGiven == nil {
		ro.byGiven, ro.taken = make(map[string][]*row), make(map[string]bool)
	}
	for n := max(2, len(ro.byGiven[given])+1); ro.taken[name]; n++ {
		name = fmt.Sprintf("%s-%d", given, n)
	}
	w := &row{Worker: status.Worker{Name: name, State: status.Gone}, given: given}
	ro.rows, ro.byGiven[given], ro.taken[name] = append(ro.rows, w), append(ro.byGiven[given], w), true
	ro.gone++
	return w
}

// seat gives p a row: its own if it has dialled again, or else any that a worker
// of its name has left.
func (ro *roster) seat(p *peer, given string, m wire.Register, batch int) {
	var w *row
	for _, old := range ro.named(given) {
		if old.peer == nil && (w == nil || old.session == p.hello.Session) {
			w = old
		}
	}
	if w == nil {
		w = ro.add(given, given)
	}
	if w.session != p.hello.Session || w.session == "" { // a new process: whatever was wrong may be mended
		w.aside = ""
	}
	ro.gone--
	p.row, w.peer, w.session = w, p, p.hello.Session

	h := p.hello.Hardware
	if m.Version == wire.Version1 {
		h.Cores, h.MemoryBytes = int(min(m.Cores, 1<<20)), int64(min(m.MemoryMB, 1<<40))<<20
	}
	h.ID, h.Name, h.Arch, h.GPUName = label(h.ID), label(h.Name), label(h.Arch), label(h.GPUName)
	w.Worker = status.Worker{
		Name: w.Name, Samples: w.Samples, Address: p.conn.RemoteAddr().String(), Protocol: int(m.Version), Hardware: h,
		Profile: p.profile.String(), Playing: p.hello.Playing, BatchSize: batch, AccumulationSteps: p.profile.Accumulation(),
	}
}

func (w *row) describe(ready *handshake.Ready) {
	w.BatchSize, w.Device, w.Tiers = ready.Batch, label(ready.Engine.Device), ready.Tiers
	if address, err := netip.ParseAddrPort(ready.Gossip); err == nil {
		w.Gossip = label(address.String())
	}
}

func (ro *roster) unseat(p *peer, why string) {
	w := p.row
	w.peer, w.State, w.Reason, w.SamplesPerSecond = nil, status.Gone, label(why), 0
	if ro.gone++; ro.gone <= maxGoneRows {
		return
	}
	i := slices.IndexFunc(ro.rows, func(w *row) bool { return w.peer == nil })
	old := ro.rows[i]
	ro.rows, ro.gone = slices.Delete(ro.rows, i, i+1), ro.gone-1
	delete(ro.taken, old.Name)
	if ro.byGiven[old.given] = slices.DeleteFunc(ro.byGiven[old.given], func(w *row) bool { return w == old }); len(ro.byGiven[old.given]) == 0 {
		delete(ro.byGiven, old.given)
	}
}

// label makes a worker's text fit to show on one line.
func label(s string) string { return fmt.Sprintf("%.200s", status.Printable(s)) }
