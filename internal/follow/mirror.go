package follow

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/spool"
)

// longestUnsaved is how long a follower goes without saving, should its leader be unable to.
const longestUnsaved = 15 * time.Minute

// A parcel is a copy as it has arrived.
type parcel struct {
	message
	parts map[string]*spool.Buffer
}

func (p *parcel) release() {
	if p != nil {
		for _, buffer := range p.parts {
			buffer.Release()
		}
	}
}

// reader returns a part, or nil if the copy has none of that name.
func (p *parcel) reader(name string) io.Reader {
	if buffer := p.parts[name]; buffer != nil {
		return io.NewSectionReader(buffer, 0, buffer.Len())
	}
	return nil
}

// files returns those of the named parts that the copy has.
func (p *parcel) files(names ...string) (map[string][]byte, error) {
	files := make(map[string][]byte)
	for _, name := range names {
		if r := p.reader(name); r != nil {
			data, err := io.ReadAll(r)
			if err != nil {
				return nil, err
			}
			files[name] = data
		}
	}
	return files, nil
}

// A mirror is the run as a follower holds it: in its folder, and a newer step in a spool.
// That step goes to disk only when the leader has saved one, which spares an SD card.
type mirror struct {
	folder *store.Store

	held     handshake.Standing // of the newest step, wherever that is
	plan     recipe.Plan
	occupied bool // The folder holds work that another run would replace.

	unsaved *parcel // It is nil if the newest step is on disk.
	saved   int64   // the leader's checkpoint when this folder last got one
	savedAt time.Time
}

func openMirror(folder *store.Store) *mirror {
	m := &mirror{folder: folder}
	m.occupied = folder.NewestStep() > 0 || folder.FindModel() != ""
	if folder.ReadJSON(rundir.Job, &m.plan) == nil {
		m.held = handshake.Standing{Run: m.plan.ID, Step: folder.NewestStep(), Epoch: m.plan.Epoch, Copy: folder.IsCopy()}
	}
	return m
}

// hasFrozen reports whether the folder has the frozen tensors of a run.
func (m *mirror) hasFrozen(run string) bool {
	_, err := os.Stat(m.folder.Path(rundir.Checkpoints, rundir.Frozen))
	return err == nil && run == m.held.Run
}

// take makes p's checkpoint the newest, and keeps p until another comes. The first of a link goes
// to disk at once, since it may be of another line of steps than those that are there.
func (m *mirror) take(p *parcel, plan recipe.Plan, first bool) error {
	if first {
		if err := m.write(p, plan.ID != m.held.Run); err != nil {
			p.release()
			return err
		}
	}
	m.unsaved.release()
	m.unsaved, m.plan, m.occupied = p, plan, p.Step > 0
	m.held = handshake.Standing{Run: plan.ID, Step: p.Step, Epoch: plan.Epoch, Copy: true}
	err := m.folder.KeepMetrics(p.MetricsFrom, p.reader(rundir.Metrics))
	if best := p.reader(rundir.BestWeights); best != nil {
		err = errors.Join(err, m.folder.KeepBest(best))
	}
	switch {
	case first:
		m.drop()
	case p.Saved != m.saved || time.Since(m.savedAt) > longestUnsaved:
		err = errors.Join(err, m.flush())
	}
	return err
}

// flush puts the newest step on disk.
func (m *mirror) flush() error {
	if m.unsaved == nil {
		return nil
	}
	if err := m.write(m.unsaved, false); err != nil {
		return err
	}
	m.drop()
	return nil
}

// rollBack leaves the folder as the leader has left its own after a divergence.
func (m *mirror) rollBack(lastGood int64) {
	m.drop()
	m.plan.Diverged = true
	m.folder.Write(rundir.Job, rundir.JSON(m.plan))
	m.folder.RollBack(lastGood)
	m.folder.Flush()
}

func (m *mirror) drop() {
	m.unsaved.release()
	m.unsaved = nil
}

func (m *mirror) write(p *parcel, replaces bool) error {
	files, err := p.files(rundir.Job, rundir.Usage)
	if err == nil {
		err = m.folder.KeepCopy(store.Copy{
			Step: p.Step, LastGood: p.LastGood, Checkpoint: p.reader(checkpointPart), Frozen: p.reader(rundir.Frozen), Files: files,
			Replaces: replaces, HeldEpoch: m.held.Epoch,
		})
	}
	if err != nil {
		return fmt.Errorf("cannot save step %d in %s: %w", p.Step, m.folder.Root, err)
	}
	m.saved, m.savedAt = p.Saved, time.Now()
	return nil
}

// planOf returns the plan that came with p's checkpoint.
func planOf(p *parcel) (plan recipe.Plan, err error) {
	if p.reader(rundir.Job) == nil || p.reader(rundir.Metrics) == nil {
		return plan, errors.New("a checkpoint came without its job or its metrics")
	}
	err = json.NewDecoder(p.reader(rundir.Job)).Decode(&plan)
	return plan, err
}
