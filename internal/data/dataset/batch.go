package dataset

import (
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/records"
)

// ReadBatch fills each sample i of a batch with the set's sample number(i), and reuses its slices.
func ReadBatch(batch engine.Batch, set Set, format records.Format, number func(i int) int64) (err error) {
	var record []byte
	for i := range batch {
		batch[i].Number = number(i)
		if record, err = set.Append(record[:0], batch[i].Number); err != nil {
			return err
		}
		if err := format.Decode(&batch[i], record); err != nil {
			return err
		}
	}
	return nil
}
