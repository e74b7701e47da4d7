package run

import (
	"slices"
	"time"

	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/watch/status"
)

// maxGoneRows bounds the workers that are remembered after they have left.
const maxGoneRows = 4096

// A row is what is kept of a worker across its links and restarts.
type row struct {
	status.Worker
	member  *member // It is nil while the worker is gone.
	session string
	link    autocodec.Link

	lastRound int64 // in which a lease of its own committed

	// A worker whose results are refused too often is set aside for a term, which
	// doubles each time. asideUntil is 0 when it is not aside.
	asideUntil, asideTerm time.Duration
}

// A ledger is every worker that the run has had, in the order they first joined.
type ledger struct {
	rows   []*row
	byName map[string]*row
	gone   int
}

// row returns the row of that name. A new one counts as gone.
func (l *ledger) row(name string) *row {
	if w := l.byName[name]; w != nil {
		return w
	}
	if l.byName == nil {
		l.byName = make(map[string]*row)
	}
	w := &row{Worker: status.Worker{Name: name, State: status.Gone}}
	l.rows, l.byName[name] = append(l.rows, w), w
	l.gone++
	return w
}

// restore enters the workers of a checkpoint.
func (l *ledger) restore(workers []status.WorkerSummary) {
	for _, s := range workers {
		w := l.row(s.Name)
		w.Profile, w.Samples, w.BatchSize, w.AccumulationSteps = s.Profile, s.Samples, s.BatchSize, s.AccumulationSteps
	}
}

// enter gives m the row of its name.
func (l *ledger) enter(m *member) {
	w := l.row(m.Name)
	if w.session != m.Session || m.Session == "" { // In a new process, whatever was wrong may be mended.
		w.asideUntil, w.asideTerm = 0, 0
	}
	l.gone--
	m.row, w.member, w.session = w, m, m.Session

	h := m.Hardware
	h.ID, h.Name, h.Arch, h.GPUName = status.Label(h.ID), status.Label(h.Name), status.Label(h.Arch), status.Label(h.GPUName)
	w.Worker = status.Worker{
		Name: w.Name, Samples: w.Samples, BatchInUse: w.BatchInUse, Address: m.Address.String(), Protocol: m.Protocol, Approved: m.Approved, Hardware: h,
		Profile: m.Profile.String(), Playing: m.Playing, BatchSize: m.Batch, AccumulationSteps: m.Profile.Accumulation(),
	}
}

// exit marks a row's worker as gone.
func (l *ledger) exit(w *row, why string) {
	w.member, w.State, w.Reason, w.Share = nil, status.Gone, status.Label(why), 0
	l.gone++
	if l.gone > maxGoneRows {
		oldest := slices.IndexFunc(l.rows, func(w *row) bool { return w.member == nil })
		delete(l.byName, l.rows[oldest].Name)
		l.rows = slices.Delete(l.rows, oldest, oldest+1)
		l.gone--
	}
}

// credit gives the workers of a step their samples.
func (l *ledger) credit(shares []share, samples int64) {
	for _, w := range l.rows {
		w.Share = 0
	}
	for _, s := range shares {
		s.row.Samples += int64(s.samples)
		s.row.Share += float64(s.samples) / float64(samples)
	}
}

// gossipAddresses returns where up to n connected workers gossip.
func (l *ledger) gossipAddresses(n int) (addresses []string) {
	for _, w := range l.rows {
		if w.member != nil && w.Gossip != "" && len(addresses) < n {
			addresses = append(addresses, w.Gossip)
		}
	}
	return addresses
}
