package worker

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/synthetic"
	"github.com/swarm/swarm/wire"
)

func TestBaseIsQuantizedOnlyIfAskedOrNeeded(t *testing.T) {
	spec := loraSpec() // Its base takes 386 MiB, or 103 in 8 bits.
	spec.Llama.Width, spec.Llama.FeedForward, spec.Llama.Layers = 1024, 4096, 8
	const roomy, short, tooShort = 500 << 20, 200 << 20, 100 << 20
	for name, c := range map[string]struct {
		demand    demand
		budget    int64
		quantized bool
		says      string // in the warning or the error
	}{
		"room":             {demand{quantize: auto, mayRound: true}, roomy, false, ""},
		"no cap":           {demand{quantize: auto, mayRound: true}, 0, false, ""},
		"needed":           {demand{quantize: auto, mayRound: true}, short, true, "do not fit its memory otherwise"},
		"asked":            {demand{quantize: on}, roomy, true, "as --quantize-base asks"},
		"asked, no cap":    {demand{quantize: on}, 0, true, "as --quantize-base asks"},
		"asked of PyTorch": {demand{quantize: on, device: device{torch: true}}, roomy, false, "needs the native engine"},
		"asked, no file":   {demand{quantize: on, unmapped: true}, roomy, false, "a usable --cache-dir"},
		"forbidden":        {demand{quantize: "off", mayRound: true}, short, false, "give --quantize-base on"},
		"an exact job":     {demand{quantize: auto}, short, false, "give --quantize-base on"},
		"no use":           {demand{quantize: auto, mayRound: true}, tooShort, false, "choose a smaller model"},
	} {
		t.Run(name, func(t *testing.T) {
			c.demand.spec, c.demand.batch = spec, 4
			a, err := c.demand.fit(planOf(c.budget))
			if warning := c.demand.baseWarning(a); warning != "" {
				err = errors.New(warning)
			}
			if a.quantized != c.quantized || (err == nil) != (c.says == "") {
				t.Fatalf("got %+v and %v", a, err)
			}
			if err != nil {
				wantText(t, err, c.says)
			}
		})
	}
}

func TestQuantizedFileIsMadeKeptAndMended(t *testing.T) {
	layout, cache := loraSpec().Layout(), t.TempDir()
	frozen := make([]byte, layout.Len(engine.Frozen))
	synthetic.FillFrozen(layout, frozen)
	offer := wire.Offer{Frozen: true, ID: sha256.Sum256(frozen), Size: int64(len(frozen))}
	var want bytes.Buffer
	if err := nn.Quantize(&want, bytes.NewReader(frozen), layout); err != nil {
		t.Fatal(err)
	}
	use := func() ([]byte, error) {
		f := &frozenStore{cacheDir: cache}
		defer f.close()
		have, err := f.open(t.Context(), offer, func() error { return nil })
		_, writeErr := f.Write(frozen[have:])
		if err := errors.Join(err, writeErr, f.verify()); err != nil {
			t.Fatal(err)
		}
		f.release()
		base, err := f.quantized(t.Context(), layout)
		return bytes.Clone(base), err
	}
	check := func(when string) {
		t.Helper()
		if got, err := use(); err != nil || !bytes.Equal(got, want.Bytes()) {
			t.Fatalf("%s, it has %d bytes that are not the %d wanted: %v", when, len(got), want.Len(), err)
		}
	}
	check("at first")

	path, long := filepath.Join(cache, "frozen-q8-v1", fmt.Sprintf("%x.bin", offer.ID)), time.Unix(1e9, 0)
	if err := os.Chtimes(path, long, long); err != nil {
		t.Fatal(err)
	}
	check("again")
	if info, err := os.Stat(path); err != nil || !info.ModTime().Equal(long) {
		t.Errorf("a whole file was written again: %v", err)
	}
	writeFile(t, path, want.Bytes()[:want.Len()/2])
	check("once cut short")
	writeFile(t, path, make([]byte, want.Len()+10))
	check("once overwritten")

	if err := os.RemoveAll(filepath.Dir(path)); err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Dir(path), nil)
	_, err := use()
	wantText(t, err, "in 8 bits", "give --cache-dir")
}
