package run

import (
	"errors"
	"fmt"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

var errNotFinite = errors.New("its loss or gradient is not finite")

// A result is a worker's answer, from its arrival until its lease is settled.
type result struct {
	peer.Answered
	from    *member
	arrived time.Duration
	bytes   int64 // of its upload, on the wire
}

// answered checks a result and hands it to the scheduler, which may commit it.
func (rs *rounds) answered(m *member, e peer.Answered, arrived time.Duration) error {
	l := rs.sched.Owed(m.id, e.Lease)
	if l == nil || rs.tickets[l.ID] != e.Ticket {
		e.Upload.Release()
		return errors.New("it answered a lease that it does not hold")
	}
	delete(rs.tickets, l.ID)
	if e.MaxBatch > 0 && e.MaxBatch < m.row.BatchSize {
		rs.journal.warnf("%s ran out of memory; its batch is now %d", m.Name, e.MaxBatch)
		m.row.BatchSize = e.MaxBatch
		rs.sched.SetBatch(m.id, e.MaxBatch)
	}

	// A head start began when the worker's last steps ended, and so before its lease did.
	total, ahead := arrived-l.Issued, time.Duration(0)
	if l.Begun > 0 {
		ahead = l.Issued - m.computedAt
	}
	compute := min(e.Compute, total+ahead)
	e.Compute = max(compute-ahead, min(compute/time.Duration(l.Len())*time.Duration(l.Len()-l.Begun), total))
	res := &result{Answered: e, from: m, arrived: arrived}
	if e.Upload != nil {
		var plain int64
		res.bytes, plain = e.Upload.Bytes()
		rs.journal.countCoded(res.bytes, plain)
		if l.Task == schedule.StepLocally && !l.Settled() && !l.Trial() {
			m.computedAt, m.onTrip = arrived-min(max(e.Result.Upload, e.Transfer), total), true
		}
		if l.Issued > m.disturbedAt { // The backward pass hid the rest of the transfer.
			m.row.link.ObserveUpload(arrived, res.bytes, min(e.Transfer, total-e.Compute))
		}
	}
	report := rs.judge(m, e, l)
	report.Compute = compute
	if l.Settled() {
		e.Upload.Release()
	} else {
		rs.results[l.ID] = res
	}
	rs.sched.Report(arrived, report)
	return nil
}

// judge says what the scheduler should make of an answer, and names a worker at fault.
func (rs *rounds) judge(m *member, e peer.Answered, l *schedule.Lease) schedule.Report {
	report := schedule.Report{Lease: l.ID, Samples: min(e.Samples, l.Len())}
	switch counter, fault := rs.inspect(e, l); {
	case e.Outcome == wire.Cancelled && (l.Settled() || !m.current):
		report.Outcome = schedule.Cancelled
	case errors.Is(fault, spool.ErrFull):
		report.Outcome = schedule.Cancelled
		rs.journal.incident(status.CountFailedSpool, "%s's gradient is computed again, since %v", m.Name, e.Fault)
	case fault != nil:
		report.Outcome = schedule.Faulty
		if !l.Settled() {
			rs.refuse(m, counter, fault)
		}
	case e.Upload != nil && e.Terms > 0:
		report.Norm = e.Upload.Norm() / float64(e.Terms)
	}
	return report
}

// inspect returns what keeps a result from counting, and the counter for that.
func (rs *rounds) inspect(e peer.Answered, l *schedule.Lease) (counter string, fault error) {
	maxTerms := int64(l.Len()) * int64(max(rs.spec.Format.Context, 1))
	if rs.spec.External() {
		maxTerms <<= 24 // An engine of the user's may count what it likes.
	}
	switch {
	case e.Outcome == wire.Failed:
		return status.CountFailedLease, errors.New(string(e.Failure))
	case e.Outcome == wire.NotFinite || errors.Is(e.Fault, compress.ErrNotFinite) || !status.Finite(e.Loss):
		return status.CountNotFinite, errNotFinite
	case e.Fault != nil:
		return status.CountMalformed, fmt.Errorf("its gradient is malformed: %w", e.Fault)
	case e.Terms == 0 && e.Upload != nil && e.Upload.Norm() > 0:
		return status.CountMalformed, errors.New("its gradient is not zero, though nothing was scored")
	case e.Outcome != wire.Done || e.Samples != l.Len() || e.Terms > maxTerms ||
		e.Classified > int64(l.Len()) || e.Correct > e.Classified || l.Task == schedule.Evaluate && e.Upload != nil:
		return status.CountMalformed, fmt.Errorf("its result does not fit its lease of %d samples", l.Len())
	}
	return "", nil
}

// refuse names a worker whose result does not count.
func (rs *rounds) refuse(m *member, counter string, fault error) {
	if rs.open != nil {
		rs.open.fault = fmt.Errorf("on %s: %w", m.Name, fault)
	}
	switch {
	case rs.open == nil || rs.open.task != schedule.Evaluate:
		rs.journal.incident(counter, "refused %s's result for step %d: %s", m.Name, rs.model.Step+1, rs.journal.describe(fault))
	case counter != status.CountNotFinite: // That is more likely a held-out sample's fault than the worker's.
		rs.journal.incident(counter, "refused %s's evaluation of step %d: %s", m.Name, rs.model.Step, rs.journal.describe(fault))
	}
}

func (rs *rounds) refuseOutlier(m *member, ratio float64) {
	rs.refuse(m, status.CountOutlier, fmt.Errorf("its gradient is %.3g times the others'", ratio))
}

// volunteered keeps a volunteer's latest gradient until a training round can take it.
func (rs *rounds) volunteered(m *member, e peer.Volunteered) {
	switch {
	case rs.over || m.aside():
		e.Upload.Release()
	case errors.Is(e.Fault, spool.ErrFull):
		rs.journal.incident(status.CountFailedSpool, "%s's gradient is dropped, since %v", m.Name, e.Fault)
	case e.Fault != nil:
		counter := status.CountMalformed
		if errors.Is(e.Fault, compress.ErrNotFinite) {
			counter = status.CountNotFinite
		}
		rs.refuse(m, counter, fmt.Errorf("its gradient cannot be used: %w", e.Fault))
		rs.sched.Blame(m.id)
	default:
		rs.held[m].Upload.Release()
		rs.held[m] = e
		rs.contribute(m)
	}
}

// contribute drops m's held gradient if it is stale, or offers it to the open round.
func (rs *rounds) contribute(m *member) {
	switch e, open := rs.held[m], rs.open; {
	case rs.model.Step > e.LastStep:
		rs.journal.counts[status.CountStale]++
		e.Upload.Release()
		delete(rs.held, m)
	case open != nil && open.task == schedule.Train && !open.covered:
		delete(rs.held, m)
		rs.journal.countCoded(e.Bytes, 4*int64(len(rs.model.Weights)))
		l := rs.sched.Contribute(rs.clock.Now(), m.id, m.Quota(), e.Upload.Norm()/float64(e.Terms))
		rs.results[l.ID] = &result{from: m, bytes: e.Bytes, Answered: peer.Answered{Upload: e.Upload, Result: wire.Result{Terms: e.Terms, Loss: e.Loss}}}
	}
}

// settle adds a lease's result to the round or drops it, and tells m unless that is nil.
func (rs *rounds) settle(m *member, l *schedule.Lease, commit bool) error {
	if m != nil {
		m.Send(peer.Settle{Settle: wire.Settle{Lease: l.ID, Committed: commit}})
	}
	res := rs.results[l.ID]
	if res == nil {
		return nil
	}
	delete(rs.results, l.ID)
	defer res.Upload.Release()
	if !commit || rs.open == nil {
		return nil
	}
	if res.Upload != nil {
		if err := rs.model.Add(res.Upload, float64(res.Terms)); err != nil {
			return err
		}
	}
	rs.open.commit(res, l)
	return nil
}

// commit enters a result in the round's books.
func (rd *round) commit(res *result, l *schedule.Lease) {
	m := res.from
	if m.Volunteer() {
		rd.reportedLoss = res.Loss
	} else {
		rd.add(res.Terms, res.Loss, res.Classified, res.Correct)
	}
	if l.Task == schedule.Evaluate {
		rd.metrics.Add(res.Metrics)
		return
	}
	rd.bytes += res.bytes
	rd.samples += int64(l.Len())
	rd.shares = append(rd.shares, share{m.row, l.Len()})
	m.toldStandby = false
	if m.Volunteer() {
		return
	}

	rd.leased += int64(l.Len())
	rd.next.commit(m, l)
	if m.row.lastRound != rd.number { // This is its own share, and not a part of another's.
		m.row.lastRound, m.row.AccumulationSteps = rd.number, accumulation(m, l, int(rd.steps()))
	}
	outside := res.arrived - l.Issued - res.Compute
	upload := min(outside, max(res.Result.Upload, res.Transfer))
	rd.lanes = append(rd.lanes, status.Lane{
		Worker: m.Name, Samples: l.Len(), Start: (l.Issued - rd.opened).Seconds(),
		Download: (outside - upload).Seconds(), Compute: res.Compute.Seconds(), Upload: upload.Seconds(),
	})
}
