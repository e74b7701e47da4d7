package run

import (
	"time"

	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/metrics"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// These bound the decoded samples in one lease. Evaluation is held to little, since more
// leases cost it nothing, while each training lease costs an upload.
const maxTrainingBytes, maxEvaluationBytes = 64 << 20, 2 << 20

// rounds runs one round at a time: it sends the leases that the scheduler grants,
// checks their results, and adds up those that commit.
type rounds struct {
	*fleet
	spec        modelspec.Spec
	incarnation uint64
	model       *model

	open   *round // It is nil between rounds.
	opened int64  // how many rounds have been

	headStart headStart // that the last round gave, until the next training round opens

	tickets map[int64]wire.Ticket        // by lease, until it is answered
	results map[int64]*result            // by lease, from its answer until it is settled
	held    map[*member]peer.Volunteered // gradients that wait for a training round
}

func newRounds(f *fleet, spec modelspec.Spec, incarnation uint64) *rounds {
	return &rounds{
		fleet: f, spec: spec, incarnation: incarnation,
		tickets: make(map[int64]wire.Ticket), results: make(map[int64]*result), held: make(map[*member]peer.Volunteered),
	}
}

// A draw is the samples of a round. They depend on the seed and the position alone, so
// any fleet trains on the same ones.
type draw struct {
	data     dataset.Set
	seed     uint64
	position int64 // of the first, in the endless shuffled stream
	size     int

	// offsets gives the sample at each place in the scheduler's ranges, counted from
	// position. If it is nil, they are in order. It is never changed once it is set.
	offsets []int32
}

// number returns the number, in the data, of the sample at that place.
func (d draw) number(place int) int64 {
	if d.offsets != nil {
		place = int(d.offsets[place])
	}
	return d.data.Draw(d.seed, d.position+int64(place))
}

// A round is the gathering of a step's gradients, of local steps, or of an evaluation.
type round struct {
	draw
	task    schedule.Task
	number  int64
	opened  time.Duration
	covered bool // All its results are in.

	// A training round has a shape, which was made for these workers.
	shape   recipe.Shape
	workers recipe.Fleet

	// A round of local steps has a learning rate for each.
	// It may continue the last round's head start, and give one on the next.
	rates       []float32
	optimizer   optim.Kind
	begun, next headStart

	// idle is the time in which nothing could work on it, apart from an outage that
	// has lasted from idleSince, if that is not 0.
	idle, idleSince time.Duration
	interrupted     bool

	totals
	shares []share
	lanes  []status.Lane
	fault  error // the last reason for which a lease failed
}

// A share is samples that are credited to a worker if the round becomes a step.
type share struct {
	row     *row
	samples int
}

// totals are sums over committed results.
type totals struct {
	leased, samples     int64 // samples also counts those of volunteers.
	terms, loss         float64
	classified, correct int64
	reportedLoss        float64 // the last that a volunteer gave
	bytes               int64
	metrics             metrics.Sums
}

func (t *totals) add(terms int64, loss float64, classified, correct int64) {
	t.terms += float64(terms)
	t.loss += loss
	t.classified += classified
	t.correct += correct
}

func (t *totals) meanLoss() float64 { return t.loss / max(t.terms, 1) }

// steps returns how many the round takes the model.
func (rd *round) steps() int64 { return int64(max(len(rd.rates), 1)) }

// noteOutage takes whether nothing can work on the round at now, and since when.
func (rd *round) noteOutage(now, since time.Duration, out bool) {
	switch {
	case out && rd.idleSince == 0:
		rd.idleSince = max(since, rd.opened+rd.idle)
	case !out && rd.idleSince != 0:
		rd.idle += now - rd.idleSince
		rd.idleSince = 0
	}
}

// seconds returns the round's training time so far. An outage's ends are known only
// roughly, so a round that had one is charged at least the usual pace.
func (rd *round) seconds(now time.Duration, pace float64) float64 {
	seconds := max(now-rd.opened-rd.idle, 1).Seconds()
	if rd.interrupted {
		return max(seconds, pace, 1e-3)
	}
	return seconds
}

// begin opens a round, of which its task and its draw are set.
func (rs *rounds) begin(rd *round) {
	rs.opened++
	rs.open, rd.number, rd.opened = rd, rs.opened, rs.clock.Now()
	limit, decoded := maxTrainingBytes, 4*max(rs.spec.Format.MaxRecord(), 16)
	if rd.task == schedule.Evaluate {
		limit = maxEvaluationBytes
	}
	rs.sched.Open(rd.opened, schedule.Work{
		Task: rd.task, Samples: rd.size, MaxLease: min(limit/decoded, handshake.MaxLease),
		Steps: len(rd.rates), StepCost: recipe.StepCost, Begun: rd.begun.held(), BegunSteps: len(rd.begun.rates),
	})
	for m := range rs.held {
		rs.contribute(m)
	}
}

// finish closes the open round and returns it, or nil.
func (rs *rounds) finish() *round {
	closed := rs.open
	rs.open = nil
	return closed
}

// abandon voids the open round, if there is one. Its step is done again.
func (rs *rounds) abandon() {
	if rs.finish() != nil {
		rs.sched.Abandon()
		rs.model.Clear()
	}
}

// leave forgets what m owed. Results that it has delivered still count.
func (rs *rounds) leave(m *member) {
	for id := range rs.tickets {
		if rs.sched.Owed(m.id, id) != nil {
			delete(rs.tickets, id)
		}
	}
	rs.held[m].Upload.Release()
	delete(rs.held, m)
}

func (rs *rounds) close() {
	for _, res := range rs.results {
		res.Upload.Release()
	}
	for _, v := range rs.held {
		v.Upload.Release()
	}
}
