package torch

import (
	"fmt"

	"github.com/swarm/swarm/engine"
)

// split cuts each batch that is over limit into nearly equal ones. None is left
// with fewer than least samples, even if it then passes limit. Zero is no limit.
func split(batches []engine.Batch, limit, least int) []engine.Batch {
	if limit == 0 {
		return batches
	}
	var out []engine.Batch
	for _, batch := range batches {
		n := len(batch)
		parts := max(min((n+limit-1)/limit, n/least), 1)
		for ; parts > 0; parts-- {
			size := len(batch) / parts
			out, batch = append(out, batch[:size]), batch[size:]
		}
	}
	return out
}

func largest(batches []engine.Batch) int {
	n := 0
	for _, batch := range batches {
		n = max(n, len(batch))
	}
	return n
}

// encode checks a task's batches and describes them to the child. Their
// content, if they have any, goes into e.payload.
func (e *bridge) encode(task engine.Task) ([]batchRequest, error) {
	e.payload = e.payload[:0]
	requests := make([]batchRequest, 0, len(task.Batches))
	for _, batch := range task.Batches {
		if len(batch) == 0 {
			continue
		}
		r := batchRequest{Samples: len(batch)}
		start := len(e.payload)
		var err error
		switch {
		case e.options.Llama != nil:
			e.payload, err = appendText(e.payload, e.options.Llama, batch)
		case e.options.MLP != nil:
			e.payload, err = appendRows(e.payload, e.options.MLP, batch)
		case task.Kind == engine.Train:
			r.Numbers, err = numbers(batch, "train", e.description.TrainSamples)
		default:
			r.Numbers, err = numbers(batch, "eval", e.description.EvalSamples)
		}
		if err != nil {
			return nil, err
		}
		r.Bytes = len(e.payload) - start
		requests = append(requests, r)
	}
	return requests, nil
}

func numbers(batch engine.Batch, split string, size int64) ([]int64, error) {
	list := make([]int64, len(batch))
	for i, sample := range batch {
		if sample.Number < 0 || sample.Number >= size {
			return nil, fmt.Errorf("asked for sample %d, but the script's %q data set has %d", sample.Number, split, size)
		}
		list[i] = sample.Number
	}
	return list, nil
}
