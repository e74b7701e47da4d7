package run

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/store/atomicfile"
)

const (
	maxSpeeds = 4096

	// A remembered speed is believed unless the worker's own warm-up is this
	// many times off: the twin may be busy, hot or in a container.
	speedDoubt = 2
)

// speeds remembers, across runs, how fast each kind of machine trained one model.
// It is a cache: whatever goes wrong with it, the warm-up's figure is used.
type speeds struct {
	path  string
	known map[string]float64 // samples per second
}

func loadSpeeds(spec modelspec.Spec) speeds {
	s := speeds{known: make(map[string]float64)}
	dir, err := os.UserCacheDir()
	if err != nil || spec.External() { // Nothing names a worker's own model before it has joined.
		return s
	}
	model, _ := json.Marshal([]any{spec.Llama, spec.Layout()})
	hash := sha256.Sum256(model)
	s.path = filepath.Join(dir, "swarm", "speeds-v1", fmt.Sprintf("%x.json", hash[:8]))
	var known map[string]float64
	if data, err := os.ReadFile(s.path); err == nil && json.Unmarshal(data, &known) == nil && known != nil {
		s.known = known
	}
	return s
}

func speedKey(m *member) string {
	return fmt.Sprintf("%s %s, %d threads, batch %d", m.row.Hardware.ID, m.row.Device, m.Threads, m.ready.Batch)
}

// guess returns the speed to give a ready worker its first lease by.
func (s speeds) guess(m *member) float64 {
	warm := m.ready.Speed
	if known := s.known[speedKey(m)]; known > warm/speedDoubt && known < warm*speedDoubt {
		return known
	}
	return warm
}

func (s speeds) remember(m *member, sched *schedule.Scheduler) {
	if speed, measured := sched.Speed(m.id); measured && m.ready != nil {
		if len(s.known) >= maxSpeeds {
			clear(s.known)
		}
		s.known[speedKey(m)] = speed
	}
}

// saveSpeeds keeps the speeds that this run has measured.
func (f *fleet) saveSpeeds() {
	s := f.speeds
	for _, m := range f.members {
		s.remember(m, f.sched)
	}
	if data, err := json.Marshal(s.known); err == nil && s.path != "" && os.MkdirAll(filepath.Dir(s.path), 0o755) == nil {
		_ = atomicfile.WriteBytes(s.path, 0o644, data)
	}
}
