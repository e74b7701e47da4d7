package plan

import (
	"os"
	"path/filepath"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/profile"
)

// allot says how the job fits the memory of c's workers, and gives them the batch that does.
// A worker does without a residual and local steps rather than leave.
func (w workload) allot(c *crew, threads int, plan profile.Plan) {
	var extra int64
	if w.feedback {
		extra += modelspec.ResidualBytes
	}
	if w.Plan.MayStepLocally() {
		extra += modelspec.LocalBytes
	}
	o, room := w.engineOptions(c.machine.Batch, threads), modelspec.Room{Allocated: plan.MemoryBudget, WithMapped: plan.MappedBudget}
	o.Quantized = w.mayRound && w.spec.FitsOnlyQuantized(o, room)
	m, fit := &Memory{Quantized: o.Quantized, BudgetBytes: plan.MemoryBudget}, w.spec.Fit(o, room, extra)
	if !fit.OK() {
		if w.Plan.MayStepLocally() {
			m.LocalStepsNeedBytes = fit.Bytes
		}
		fit = w.spec.Fit(o, room, 0)
	}
	m.BatchSize, m.Bytes, m.MappedBytes, m.Fits = fit.Batch, fit.Bytes, fit.Frozen, fit.OK()
	c.Memory, c.machine.Batch, c.machine.StepsLocally = m, m.BatchSize, m.LocalStepsNeedBytes == 0
}

func (w workload) engineOptions(batch, threads int) modelspec.EngineOptions {
	return modelspec.EngineOptions{Threads: threads, Batch: batch, MayRound: w.mayRound}
}

// sizeCoordinator finds what the coordinator needs, as docs/how-it-works.md counts it.
func (p *planner) sizeCoordinator(j *job.Job) {
	const (
		heldCopies       = 5 // of the trained weights
		checkpointCopies = 5 * 4
		runtimeBytes     = 64 << 20 // with the two pools for transfers
		workerBytes      = 256 << 10
	)
	weights, workers := 4*int64(p.work.Values), int64(len(p.fleet().Machines))
	spool := (workers + 2) * weights // an upload from each, a delta and a snapshot
	c := &p.Coordinator
	c.MemoryBytes = heldCopies*weights + weights/2 + runtimeBytes + workers*workerBytes
	c.DiskBytes = checkpointCopies*weights + spool + max(j.ExportBytes(j.Spec.Layout()), weights)
	if p.host != nil && p.host.threads > 0 {
		c.FreeMemoryBytes = p.host.hardware.FreeBytes
		if usage, err := disk.Usage(nearestFolder(p.Job.Out)); err == nil {
			c.FreeDiskBytes = int64(usage.Free)
		}
	}
	p.Fits = workers > 0 && !c.lacksMemory() && !c.lacksDisk()
}

// nearestFolder returns path, or the first of its parents that exists.
func nearestFolder(path string) string {
	path = filepath.Clean(path)
	for {
		if _, err := os.Stat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}
