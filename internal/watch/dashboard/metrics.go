package dashboard

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/swarm/swarm/internal/watch/status"
)

func metricsHandler(src Source) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{src})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true})
}

// collector reads one status per scrape, so that a scrape agrees with itself
// and the run does no work for metrics between scrapes.
type collector struct{ src Source }

// Describe sends nothing, which marks the set of metrics as changing.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	run := c.src.Status()
	s := scrape{ch, map[string]*prometheus.Desc{}}
	s.run(run)
	for i := range run.Workers {
		s.worker(&run.Workers[i])
	}
}

type scrape struct {
	ch    chan<- prometheus.Metric
	descs map[string]*prometheus.Desc
}

func (s scrape) run(r *status.Run) {
	s.gauge("run_info", "The job; always 1.", 1, "model", r.Model, "schedule", r.Schedule, "compress", r.Compress, "downlink", r.Downlink)
	for _, state := range []status.State{status.Waiting, status.Training, status.Evaluating, status.Paused, status.Saving, status.Following, status.Finished, status.Stopped, status.Failed} {
		s.gauge("run_state", "1 for the state that the run is in.", oneIf(r.State == state), "state", string(state))
	}
	s.gauge("run_limit", "What limits the run now; always 1.", 1, "kind", string(r.Limit().Kind))
	s.counter("steps_total", "Steps done.", float64(r.Step))
	s.gauge("steps_planned", "Steps in the whole run; 0 until known.", float64(r.Steps))
	s.counter("samples_total", "Samples trained on.", float64(r.Samples))
	s.counter("train_seconds_total", "Time spent in rounds.", r.TrainSeconds)
	s.gauge("remaining_seconds", "Estimated time left; 0 when unknown.", r.SecondsLeft)
	s.gauge("parameters", "Trained parameters.", float64(r.Parameters))
	s.gauge("global_batch", "Samples in a step.", float64(r.GlobalBatch))
	s.gauge("learning_rate", "The last step's learning rate.", r.LearningRate)
	s.gauge("samples_per_second", "Speed over recent rounds.", r.SamplesPerSecond)
	s.gauge("checkpoint_step", "The step of the last checkpoint.", float64(r.CheckpointStep))
	if r.Step > 0 {
		s.gauge("loss", "The last step's training loss.", r.Loss)
	}
	if e, ok := r.LastEvaluation(); ok {
		s.gauge("eval_loss", "The last held-out loss.", e.Loss)
		if e.Accuracy != nil {
			s.gauge("eval_accuracy", "The last held-out accuracy, 0 to 1.", *e.Accuracy)
		}
	}
	if n := len(r.Rounds); n > 0 {
		s.gauge("round_seconds", "The last round's length.", r.Rounds[n-1].Seconds)
	}

	const linkHelp = "All bytes on workers' links."
	s.counter("link_bytes_total", linkHelp, float64(r.Traffic.Up), "direction", "up")
	s.counter("link_bytes_total", linkHelp, float64(r.Traffic.Down), "direction", "down")
	s.counter("coded_bytes_total", "Gradients and deltas as sent.", float64(r.Traffic.Coded))
	s.counter("plain_bytes_total", "The same gradients and deltas as float32.", float64(r.Traffic.Plain))
	for name, n := range r.Counts {
		s.counter("incidents_total", "Refusals and repairs.", float64(n), "kind", name)
	}
	for _, state := range status.WorkerStates {
		s.gauge("workers", "Workers in each state.", float64(r.Count(state)), "state", string(state))
	}
}

func (s scrape) worker(w *status.Worker) {
	name := []string{"worker", w.Name}
	s.gauge("worker_info", "A worker's description and state; always 1.", 1,
		"worker", w.Name, "state", string(w.State), "profile", w.Profile, "hardware", w.Hardware.Name, "device", w.Device, "codec", w.Codec)
	s.gauge("worker_up", "1 if the worker is connected and heard from.", oneIf(w.State != status.Gone && w.State != status.Silent), name...)
	s.counter("worker_samples_total", "Samples that the worker has committed.", float64(w.Samples), name...)
	if w.State == status.Gone {
		return
	}
	s.gauge("worker_share", "The worker's part of the last round, 0 to 1.", w.Share, name...)
	s.gauge("worker_samples_per_second", "The worker's speed while computing.", w.SamplesPerSecond, name...)
	s.gauge("worker_batch_size", "Samples in a micro-batch.", float64(w.BatchSize), name...)
	s.gauge("worker_accumulation_steps", "Micro-batches in a lease.", float64(w.AccumulationSteps), name...)
	s.gauge("worker_throttled", "1 if the machine is slowing itself down.", oneIf(w.Throttled), name...)

	const speedHelp = "The measured speed of the worker's link."
	s.known("worker_link_bytes_per_second", speedHelp, w.UpBytesPerSecond, "worker", w.Name, "direction", "up")
	s.known("worker_link_bytes_per_second", speedHelp, w.DownBytesPerSecond, "worker", w.Name, "direction", "down")
	s.known("worker_memory_bytes", "Memory that the worker's process uses.", float64(w.MemoryUsedBytes), name...)
	s.known("worker_temperature_celsius", "The machine's temperature.", w.Celsius, name...)
	if w.Hardware.GPUs > 0 {
		s.gauge("worker_gpu_load", "The GPU's load, 0 to 1.", w.GPULoad, name...)
	}
}

func (s scrape) gauge(name, help string, value float64, labels ...string) {
	s.send(prometheus.GaugeValue, name, help, value, labels)
}

func (s scrape) counter(name, help string, value float64, labels ...string) {
	s.send(prometheus.CounterValue, name, help, value, labels)
}

// known is a gauge that is left out while its value is unknown.
func (s scrape) known(name, help string, value float64, labels ...string) {
	if value != 0 {
		s.gauge(name, help, value, labels...)
	}
}

// send takes labels as name, value, name, value.
func (s scrape) send(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for pair := range slices.Chunk(labels, 2) {
		names, values = append(names, pair[0]), append(values, status.Printable(pair[1]))
	}
	if s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc("swarm_"+name, help, names, nil)
	}
	s.ch <- prometheus.MustNewConstMetric(s.descs[name], kind, value, values...)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
