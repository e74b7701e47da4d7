package stepprofile

import (
	"slices"
	"strings"
	"time"

	"github.com/swarm/swarm/internal/compute/optrace"
)

// The parts of a model's life by which time is summed.
const (
	attention        = "Attention"
	feedForward      = "FFN" // with the output head
	norm             = "Norm"
	tokenize         = "Tokenize" // text to ids, ids to vectors, and back to text
	trainingCategory = "Training" // loss, optimizer, LoRA, compression
	serving          = "Serving"
	other            = "Other"
)

// categories are by the first word of an engine's name for an operation.
var categories = map[string]string{
	"q_proj": attention, "k_proj": attention, "v_proj": attention, "o_proj": attention, "rotary": attention, "attention": attention,
	"gate_proj": feedForward, "up_proj": feedForward, "down_proj": feedForward, "swiglu": feedForward, "geglu": feedForward,
	"lm_head": feedForward, "conv": feedForward, "linear": feedForward, "relu": feedForward,
	"rmsnorm": norm, "standardize": norm,
	"embedding":     tokenize,
	"cross-entropy": trainingCategory,
}

// categorized returns the trace's records under this package's categories. An
// engine's own say what kind of arithmetic an operation is.
func categorized(trace *optrace.Trace, lora bool) []optrace.Record {
	records := spreadWaiting(trace.Records())
	for i, record := range records {
		word, rest, _ := strings.Cut(record.Op, " ")
		switch {
		case record.Category == trainingCategory || record.Category == serving || record.Category == tokenize:
		case lora && rest == "dw": // only adapters have weight gradients
			records[i].Category = trainingCategory
		case categories[word] != "":
			records[i].Category = categories[word]
		default:
			records[i].Category = other
		}
	}
	return records
}

// spreadWaiting shares the first thread's waiting among the operations of the
// passes, in proportion to their time. Their counts are of all threads' work, so
// their time must last until the slowest thread has done it.
func spreadWaiting(records []optrace.Record) []optrace.Record {
	inPass := []string{optrace.MatMul, optrace.Attention, optrace.Norm, optrace.Elementwise, optrace.Embedding, optrace.Loss}
	var waited, worked time.Duration
	for _, record := range records {
		switch {
		case record.Category == optrace.Waiting:
			waited += record.Time
		case slices.Contains(inPass, record.Category):
			worked += record.Time
		}
	}
	for i, record := range records {
		if worked > 0 && slices.Contains(inPass, record.Category) {
			records[i].Time += time.Duration(float64(waited) * float64(record.Time) / float64(worked))
		}
	}
	return slices.DeleteFunc(records, func(record optrace.Record) bool { return record.Category == optrace.Waiting })
}
