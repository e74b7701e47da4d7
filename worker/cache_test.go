package worker

import (
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/wire"
)

func tableSpec(inputs int) modelspec.Spec {
	return modelspec.Spec{MLP: &mlp.Config{Inputs: inputs, Classes: 2}, Format: records.Format{Inputs: inputs, Classes: 2}}
}

func TestCacheTakesOnlySpareMemory(t *testing.T) {
	const mib = 1 << 20
	spec := tableSpec(1024 - records.LabelBytes - handshake.CacheEntryBytes)
	engineNeeds, weights := spec.WorkerMemory(modelspec.EngineOptions{Batch: 64}), int64(spec.Layout().Len(engine.Trained))
	for name, c := range map[string]struct {
		config             Config
		torch, local       bool
		samples, budget    int64
		want, wantOfEngine int64
	}{
		"no cap":            {samples: 1 << 20, want: defaultSampleCache},
		"a small set":       {samples: 1024, want: mib},
		"by the flag":       {config: Config{SampleCache: 5000}, samples: 1024, want: 5000},
		"turned off":        {config: Config{SampleCache: -1}, samples: 1024},
		"its own data":      {config: Config{Data: "table.csv"}, samples: 1024},
		"nothing to spare":  {samples: 1024, budget: engineNeeds},
		"some to spare":     {samples: 1 << 20, budget: engineNeeds + 6*mib, want: 3 * mib},
		"after local steps": {local: true, samples: 1 << 20, budget: engineNeeds + modelspec.LocalBytes*weights + 2*mib, want: mib},
		"beside PyTorch":    {torch: true, samples: 1 << 20, budget: 160 * mib, want: 10 * mib, wantOfEngine: 10 * mib},
	} {
		b := blueprint{config: c.config, demand: demand{spec: spec, device: device{torch: c.torch, threads: 1}, batch: 64, local: c.local}}
		whole, err := b.fit(planOf(c.budget))
		b.memory = whole
		b.allotCache(handshake.Cacheable{Train: c.samples})
		if err != nil || b.cacheBytes != c.want || whole.engine-b.memory.engine != c.wantOfEngine || b.memory.batch != 64 {
			t.Errorf("%s: the cache has %d bytes beside %+v (%v)", name, b.cacheBytes, b.memory, err)
		}
	}
}

func TestCacheOutlastsLeasesAndLinksButNotItsData(t *testing.T) {
	s := newStage(t, Config{})
	w := handshake.Welcome{Spec: tableSpec(1), Cacheable: handshake.Cacheable{Train: 8}}
	join := func(wantHeld ...byte) *scriptedLink {
		l := s.accept(w)
		if cache := l.ready().Cache; cache == nil || !slices.Equal(cache.Train, wantHeld) {
			t.Fatalf("its cache is %+v, and should hold %b", cache, wantHeld)
		}
		l.snapshot(0, make([]float32, w.Spec.Layout().Len(engine.Trained)))
		return l
	}
	lease := func(l *scriptedLink, sample string) {
		l.leases++
		l.send(&wire.Samples{Data: []byte(sample)}, &wire.Lease{Ticket: wire.Ticket{Lease: l.leases}, Samples: 1, Accumulation: 1})
	}
	wantOutcome := func(l *scriptedLink, want wire.Outcome) {
		for l.next() != wire.TypeResult {
		}
		var result wire.Result
		if l.must(l.in.Decode(&result, handshake.MaxControl)); result.Outcome != want {
			t.Fatalf("lease %d gave %+v", l.leases, result)
		}
	}

	l := join()
	l.send(&wire.Settle{Lease: 1}) // It overtakes the lease that it cancels.
	lease(l, "\x02\x03\x01\x00x")
	wantOutcome(l, wire.Cancelled)
	lease(l, "\x02\x00")
	wantOutcome(l, wire.Done)
	lease(l, "\x03\x00") // The worker hangs up, since it was never sent that one.

	l = join(1 << 2)
	lease(l, "\x02\x00")
	wantOutcome(l, wire.Done)
	l.hangUp()

	w.Spec.Data = "other"
	join().send(shutdown)
	if err := s.wait(); err != nil {
		t.Error(err)
	}
	wantText(t, &s.log, "has not kept: number 3")
}
