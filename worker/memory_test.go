package worker

import (
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/profile"
)

func loraSpec() modelspec.Spec {
	return modelspec.Spec{Name: "tuned", Format: records.Format{Vocab: 16, Context: 4}, Llama: &llama.Config{
		Vocab: 16, Width: 16, FeedForward: 32, Layers: 1, Heads: 2, KVHeads: 2, HeadDim: 8, Context: 4, NormEps: 1e-5, RopeTheta: 1e4,
		LoRA: &llama.LoRA{Rank: 2, Alpha: 4, Targets: []string{"v_proj"}}, FrozenDType: engine.F32,
	}}
}

func planOf(budget int64) profile.Plan {
	return profile.Plan{MemoryBudget: budget, MappedBudget: budget}
}

func TestResidualCountsAgainstTheBudget(t *testing.T) {
	spec := modelspec.Spec{MLP: &mlp.Config{Inputs: 1000, Hidden: []int{1000}, Classes: 10}}
	weights := int64(spec.Layout().Len(engine.Trained))
	for name, c := range map[string]struct {
		budget       int64
		feedback     bool
		whole, keeps bool // the batch, and a residual
	}{
		"no cap":                         {0, true, true, true},
		"room for both":                  {spec.WorkerMemory(modelspec.EngineOptions{Batch: 512}) + modelspec.ResidualBytes*weights, true, true, true},
		"room at a smaller batch":        {spec.WorkerMemory(modelspec.EngineOptions{Batch: 8}) + modelspec.ResidualBytes*weights, true, false, true},
		"room only for the engine":       {spec.WorkerMemory(modelspec.EngineOptions{Batch: 8}), true, false, false},
		"unannounced, with room":         {spec.WorkerMemory(modelspec.EngineOptions{Batch: 512}) + modelspec.ResidualBytes*weights, false, true, true},
		"unannounced, with a byte short": {spec.WorkerMemory(modelspec.EngineOptions{Batch: 512}) + modelspec.ResidualBytes*weights - 1, false, true, false},
	} {
		a, err := demand{spec: spec, device: device{threads: 1}, batch: 512, feedback: c.feedback}.fit(planOf(c.budget))
		if err != nil || (a.batch == 512) != c.whole || (a.maxResidual >= weights) != c.keeps {
			t.Errorf("%s: got %+v and %v", name, a, err)
		}
	}
}

func TestFrozenWeightsCountInFullOnlyWithoutAFile(t *testing.T) {
	spec := loraSpec()
	spec.Llama.Width, spec.Llama.FeedForward, spec.Llama.Layers = 1024, 4096, 8
	plan := profile.Plan{MemoryBudget: 200 << 20, MappedBudget: 1 << 30}
	for _, torch := range []bool{false, true} {
		for _, unmapped := range []bool{false, true} {
			_, err := demand{spec: spec, device: device{torch: torch, threads: 1}, batch: 1, unmapped: unmapped}.fit(plan)
			if (err != nil) != unmapped {
				t.Errorf("with torch %t and unmapped %t: %v", torch, unmapped, err)
			}
		}
	}
}

func TestShortageNamesTheLimitThatBinds(t *testing.T) {
	shortage := func(c Config, h profile.Hardware) error {
		_, err := demand{spec: loraSpec(), device: device{threads: 1}, batch: 8}.fit(newMachine(c, h).plan)
		return err
	}
	container := profile.Hardware{MemoryBytes: 24 << 20, FreeBytes: 19 << 20, Limits: profile.Limits{Cgroup: profile.Allowance{Bytes: 24 << 20, FreeBytes: 19 << 20}}}
	err := shortage(Config{}, container)
	wantText(t, err, "the container's memory limit is 24 MiB", "raise that limit")
	if err != nil && strings.Contains(err.Error(), "--max-memory") {
		t.Errorf("it advises a flag that cannot help: %v", err)
	}
	wantText(t, shortage(Config{MaxMemory: 1 << 20}, profile.Hardware{MemoryBytes: 8 << 30, FreeBytes: 8 << 30}), "may use 1.0 MiB", "--max-memory")
}
