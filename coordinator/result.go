package coordinator

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// A result is a worker's answer, from its arrival until its lease is settled.
type result struct {
	wire.Result
	peer    *peer
	failure string
	upload  *learner.Upload // nil if it sent none
	coded   int64           // its bytes on the wire
	fault   error           // what the upload's check found

	arrived  time.Duration
	transfer time.Duration // since the upload's first frame
}

func (res *result) release() {
	if res.upload != nil {
		res.upload.Release()
	}
}

// report checks a result and hands it to the scheduler, which may commit it.
func (r *run) report(res *result) {
	p := res.peer
	l := r.sched.Owed(p.id, res.Lease)
	if l == nil || p.granted[l.ID] != res.Ticket {
		res.release()
		if !p.gone {
			r.progress.Counts[countBreach]++
			r.leave(p, errors.New("it answered a lease that it does not hold"))
		}
		return
	}
	delete(p.granted, l.ID)
	if res.MaxBatch > 0 && res.MaxBatch < p.row.BatchSize {
		r.warnf("%s ran out of memory; its batch is now %d", p.row.Name, res.MaxBatch)
		p.row.BatchSize = res.MaxBatch
		r.sched.SetBatch(p.id, res.MaxBatch)
	}

	total := res.arrived - l.Issued
	res.Compute = min(res.Compute, total)
	report := schedule.Report{Lease: l.ID, Samples: min(res.Samples, l.Len()), Compute: res.Compute}
	switch count, fault := r.inspect(res, l); {
	case res.Outcome == wire.Cancelled && (l.Settled() || !p.current):
		report.Outcome = schedule.Cancelled
	case fault != nil:
		if report.Outcome = schedule.Faulty; !l.Settled() {
			r.refuse(p, count, fault)
		}
	case res.upload != nil && res.Terms > 0:
		report.Norm = res.upload.Norm() / float64(res.Terms)
	}
	if res.upload != nil {
		coded, plain := res.upload.Bytes()
		res.coded = coded
		r.progress.Traffic.Coded += coded
		r.progress.Traffic.Plain += plain
		p.row.up.observe(res.arrived, coded, min(res.transfer, total-res.Compute)) // the backward pass hid the rest
	}
	if l.Settled() {
		res.release()
	} else {
		r.results[l.ID] = res
	}
	r.sched.Report(res.arrived, report)
}

// inspect returns what keeps a result from counting, and the counter for that.
func (r *run) inspect(res *result, l *schedule.Lease) (count string, fault error) {
	maxTerms := int64(l.Len()) * int64(max(r.job.Spec.Format.Context, 1))
	if r.job.Spec.External() {
		maxTerms <<= 24 // an engine may count what it likes
	}
	switch {
	case res.Outcome == wire.Failed:
		return countFailedLease, errors.New(res.failure)
	case res.Outcome == wire.NotFinite || errors.Is(res.fault, compress.ErrNotFinite) || !finite(res.Loss):
		return countNotFinite, errNotFinite
	case res.fault != nil:
		return countMalformed, fmt.Errorf("its gradient is malformed: %w", res.fault)
	case res.Outcome != wire.Done || res.Samples != l.Len() || res.Terms > maxTerms ||
		res.Classified > int64(l.Len()) || res.Correct > res.Classified || l.Evaluate && res.upload != nil:
		return countMalformed, fmt.Errorf("its result does not fit its lease of %d samples", l.Len())
	}
	return "", nil
}

var errNotFinite = errors.New("its loss or gradient is not finite")

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }

// refuse names a worker whose result does not count.
func (r *run) refuse(p *peer, count string, fault error) {
	r.refused(count, "refused %s's result for step %d: %s", p.row.Name, r.model.Step+1, r.once(printable(fault)))
	if r.round != nil {
		r.round.fault = fmt.Errorf("on %s: %w", p.row.Name, fault)
	}
}

// settle adds a lease's result to the round or drops it, and tells its worker.
func (r *run) settle(p *peer, l *schedule.Lease, commit bool) {
	if p != nil && p.legacy == nil {
		p.out.urgent(&wire.Settle{Lease: l.ID, Committed: commit})
	}
	res := r.results[l.ID]
	if res == nil {
		return
	}
	delete(r.results, l.ID)
	defer res.release()
	round := r.round
	if !commit || round == nil {
		return
	}
	if res.upload != nil {
		if err := r.model.Add(res.upload, float64(res.Terms)); err != nil {
			r.fail(err)
			return
		}
		round.bytes += res.coded
	}
	if res.peer.legacy != nil {
		round.hearsay = res.Loss
	} else {
		round.add(res.Terms, res.Loss, res.Classified, res.Correct)
	}
	if l.Evaluate {
		return
	}

	w := res.peer.row
	round.samples += int64(l.Len())
	round.shares = append(round.shares, share{w, l.Len()})
	if res.peer.stoodBy = false; res.peer.legacy != nil {
		return
	}
	round.leased += int64(l.Len())
	if w.round != round.number { // its own share, not a part of another's
		w.round, w.AccumulationSteps = round.number, l.Accumulation
	}
	outside := res.arrived - l.Issued - res.Compute
	upload := min(outside, max(res.Upload, res.transfer))
	round.lanes = append(round.lanes, status.Lane{
		Worker: w.Name, Samples: l.Len(), Start: (l.Issued - round.opened).Seconds(),
		Download: (outside - upload).Seconds(), Compute: res.Compute.Seconds(), Upload: upload.Seconds(),
	})
}
