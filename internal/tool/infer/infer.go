// Package infer uses a trained model on this machine: it evaluates, generates
// text, chats and classifies.
package infer

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/store/modeldir"
)

func openModel(dir string) (*modeldir.Folder, error) { return modeldir.OpenTrained(dir) }

// allCores is the meaning of zero threads.
func allCores(threads int) int { return cmp.Or(threads, runtime.GOMAXPROCS(0)) }

// eachBatch decodes a held-out set in order, and calls use with each batch,
// whose memory is reused.
func eachBatch(data *dataset.Data, size int, use func(engine.Batch) error) error {
	size = data.Format.DecodedBatch(size)
	batch := make(engine.Batch, size)
	for first := int64(0); first < data.Eval.Len(); first += int64(size) {
		batch = batch[:min(int64(size), data.Eval.Len()-first)]
		if err := dataset.ReadBatch(batch, data.Eval, data.Format, func(i int) int64 { return first + int64(i) }); err != nil {
			return err
		}
		if err := use(batch); err != nil {
			return err
		}
	}
	return nil
}

func errDiverged(f *modeldir.Folder) error {
	return fmt.Errorf("the model in %s gives values that are not finite; its weights are damaged, or its training diverged", f.Dir)
}
