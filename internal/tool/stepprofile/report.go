package stepprofile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/optrace"
	"github.com/swarm/swarm/internal/compute/roofline"
)

// reportVersion is that of a Report's JSON, which people keep as baselines.
const reportVersion = 1

// The modes.
const (
	training   = "train"
	generation = "generate"
)

// projection matches the names of products with a Llama's weights.
var projection = regexp.MustCompile(`(\w+_proj|lm_head).*`)

// A Report is a profile. Its rows are for one repeat: a training step, or a
// prompt and its answer.
type Report struct {
	Version    int    `json:"version"`
	Mode       string `json:"mode"`
	Machine    string `json:"machine"`
	HardwareID string `json:"hardware_id"`
	Model      string `json:"model"`
	Parameters int64  `json:"parameters"`
	Engine     string `json:"engine"`
	Device     string `json:"device"`
	Threads    int    `json:"threads"`

	GlobalBatch      int     `json:"global_batch,omitempty"`
	BatchSize        int     `json:"batch_size,omitempty"`
	Context          int     `json:"context,omitempty"`
	Codec            string  `json:"compress,omitempty"`
	SamplesPerSecond float64 `json:"samples_per_second,omitempty"`
	TokensPerSecond  float64 `json:"tokens_per_second,omitempty"`

	Weights                engine.DType `json:"weights,omitempty"`
	PromptTokens           int          `json:"prompt_tokens,omitempty"`
	Tokens                 int          `json:"tokens,omitempty"`
	PrefillTokensPerSecond float64      `json:"prefill_tokens_per_second,omitempty"`
	DecodeTokensPerSecond  float64      `json:"decode_tokens_per_second,omitempty"`

	// Peaks are those of the device that computes. The optimizer and the codecs
	// always run under CPUPeaks.
	Peaks    roofline.Peaks `json:"peaks"`
	CPUPeaks roofline.Peaks `json:"cpu_peaks"`
	Ridge    float64        `json:"ridge"`

	// Caches raise the CPU's ceiling on bandwidth for operations on little data.
	Caches roofline.Caches `json:"caches,omitempty"`

	// StepSeconds is by a clock around all the repeats, and Total is the sum of
	// the operations, so its Share shows how much time went unexplained.
	Repeats     int     `json:"repeats"`
	StepSeconds float64 `json:"step_seconds"`
	Total       Row     `json:"total"`

	Operations []Row `json:"operations"` // the slowest first
	Categories []Row `json:"categories"` // likewise
	Layers     []Row `json:"layers"`     // in order, and then all that is in none

	Comparison *Comparison `json:"baseline,omitempty"`
	Notes      []string    `json:"notes,omitempty"`
}

// A Row is the work of one operation, or the sum of several.
type Row struct {
	Name     string  `json:"name"`
	Category string  `json:"category,omitempty"` // of an operation
	Calls    float64 `json:"calls"`
	Seconds  float64 `json:"seconds"`
	Share    float64 `json:"share"` // of StepSeconds
	FLOPs    float64 `json:"flops"`
	Bytes    float64 `json:"bytes"`
	roofline.Point

	// PeakGBPS is the ceiling on bandwidth that the Point is judged by.
	PeakGBPS float64 `json:"peak_gb_per_sec"`

	onCPU bool // all of it, while a GPU has the Peaks
}

// tabulate fills in the rows from the records of so many repeats.
func (r *Report) tabulate(records []optrace.Record, repeats int, took time.Duration) {
	r.Repeats, r.StepSeconds, r.Ridge = repeats, took.Seconds()/float64(repeats), r.Peaks.Ridge()
	r.Total = r.sum(records, func(optrace.Record) Row { return Row{Name: "total"} })[0]
	r.Operations = r.sum(records, func(x optrace.Record) Row { return Row{Name: x.Op, Category: x.Category} })
	r.Categories = r.sum(records, func(x optrace.Record) Row { return Row{Name: x.Category} })
	slices.SortStableFunc(r.Operations, slowestFirst)
	slices.SortStableFunc(r.Categories, slowestFirst)

	slices.SortStableFunc(records, func(a, b optrace.Record) int { return cmp.Compare(uint(a.Layer), uint(b.Layer)) }) // NoLayer last
	r.Layers = r.sum(records, func(x optrace.Record) Row {
		if x.Layer == optrace.NoLayer {
			return Row{Name: "outside the layers"}
		}
		return Row{Name: fmt.Sprint("layer ", x.Layer)}
	})
}

// passesPeak reports whether an operation ran faster than its peak allows.
func (r *Report) passesPeak() bool {
	return slices.ContainsFunc(r.Operations, func(op Row) bool { return op.Efficiency > 1 })
}

// efficiency is the row's for a person. One above its peak is a fault of
// measurement, so it is given as unknown.
func (row Row) efficiency() string {
	if row.Efficiency > 1 {
		return "?"
	}
	return fmt.Sprintf("%.0f%%", 100*row.Efficiency)
}

func slowestFirst(a, b Row) int { return cmp.Compare(b.Seconds, a.Seconds) }

// sum adds each record to the row that group names for it.
func (r *Report) sum(records []optrace.Record, group func(optrace.Record) Row) []Row {
	var rows []Row
	n := float64(r.Repeats)
	for _, record := range records {
		key := group(record)
		i := slices.IndexFunc(rows, func(row Row) bool { return row.Name == key.Name && row.Category == key.Category })
		if i < 0 {
			key.onCPU = r.Peaks != r.CPUPeaks
			i, rows = len(rows), append(rows, key)
		}
		row := &rows[i]
		row.Calls += float64(record.Calls) / n
		row.add(Row{Seconds: record.Time.Seconds() / n, FLOPs: float64(record.FLOPs) / n, Bytes: float64(record.Bytes) / n, PeakGBPS: r.bandwidthFor(record)})
		row.onCPU = row.onCPU && record.Op != torchOp
	}
	for i := range rows {
		row, peaks := &rows[i], r.Peaks
		if row.onCPU {
			peaks = r.CPUPeaks
		}
		row.Share = row.Seconds / r.StepSeconds
		row.place(peaks)
	}
	return rows
}

// bandwidthFor returns the ceiling on an operation's bandwidth, in GB/s: that of
// the fastest cache which could hold what it works on, or else of memory.
func (r *Report) bandwidthFor(record optrace.Record) float64 {
	if record.Op == torchOp {
		return r.Peaks.GBPS
	}
	// Bytes counts a value twice if it is read and written in place.
	held := record.Bytes / int64(max(record.Calls, 1)) / 2
	if r.Mode == generation && projection.MatchString(record.Op) {
		// Every other matrix passes through the cache before this one is used again.
		held = max(held, r.Parameters*int64(r.Weights.Size())/2)
	}
	return max(r.Caches.GBPS(held/int64(max(r.Threads, 1))), r.CPUPeaks.GBPS)
}

// add sums more work into the row. Its ceiling on bandwidth becomes the speed of
// moving each part's bytes at that part's ceiling.
func (row *Row) add(more Row) {
	if row.Bytes == 0 {
		row.PeakGBPS = more.PeakGBPS
	} else if more.PeakGBPS != row.PeakGBPS {
		row.PeakGBPS = (row.Bytes + more.Bytes) / (row.Bytes/row.PeakGBPS + more.Bytes/more.PeakGBPS)
	}
	row.Seconds += more.Seconds
	row.FLOPs += more.FLOPs
	row.Bytes += more.Bytes
}

// place sets the row's Point under the device's peak of arithmetic and the row's
// own ceiling on bandwidth.
func (row *Row) place(peaks roofline.Peaks) {
	peaks.GBPS = row.PeakGBPS
	row.Point = peaks.Place(row.FLOPs, row.Bytes, row.Seconds)
}

// merge adds up the records of one operation in one layer.
func merge(records []optrace.Record) []optrace.Record {
	var merged []optrace.Record
	places := make(map[optrace.Record]int)
	for _, record := range records {
		key := optrace.Record{Op: record.Op, Layer: record.Layer, Category: record.Category}
		i, ok := places[key]
		if !ok {
			i, merged = len(merged), append(merged, key)
			places[key] = i
		}
		merged[i].Calls += record.Calls
		merged[i].Time += record.Time
		merged[i].FLOPs += record.FLOPs
		merged[i].Bytes += record.Bytes
	}
	return merged
}
