package modelspec

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/swarm/swarm/internal/compute/model/convnet"
	"github.com/swarm/swarm/internal/compute/model/llama"
)

// Diff names the first thing that makes other a different job, with s's value
// first, or returns "". Names do not count: a model's folder may be renamed.
func (s Spec) Diff(other Spec) string {
	if s.kind() != other.kind() {
		return differ("the model", s.kind(), other.kind())
	}
	var shape string
	switch {
	case s.Llama != nil:
		shape = diffLlama(*s.Llama, *other.Llama)
	case s.MLP != nil:
		shape = differ("the hidden layers (--layers, --width)", s.MLP.Hidden, other.MLP.Hidden)
	case s.Convnet != nil:
		shape = diffConvnet(*s.Convnet, *other.Convnet)
	}
	// Causes come before what follows from them: a tokenizer changes the data,
	// and the data sets a classifier's inputs.
	return cmp.Or(
		shape,
		differ("the base weights (--model)", brief(s.Base), brief(other.Base)),
		differ("the tokenizer", brief(s.Tokenizer), brief(other.Tokenizer)),
		differ("the data (--data, --eval-data, --label)", brief(s.Data), brief(other.Data)),
		differ("the samples' format", s.Format, other.Format),
		differ("the model's configuration", s.Llama, other.Llama),
		differ("the model's configuration", s.MLP, other.MLP),
		differ("the model's configuration", s.Convnet, other.Convnet),
	)
}

func (s Spec) kind() string {
	switch {
	case s.Llama != nil:
		return "a Llama"
	case s.MLP != nil:
		return "mlp"
	case s.Convnet != nil:
		return "convnet"
	}
	return "torch"
}

func diffLlama(a, b llama.Config) string {
	loraA, loraB := cmp.Or(a.LoRA, new(llama.LoRA)), cmp.Or(b.LoRA, new(llama.LoRA))
	return cmp.Or(
		differ("the model's layers", a.Layers, b.Layers),
		differ("the model's width", a.Width, b.Width),
		differ("the model's heads", a.Heads, b.Heads),
		differ("--context", a.Context, b.Context),
		differ("--lora-rank", loraA.Rank, loraB.Rank),
		differ("--lora-alpha", loraA.Alpha, loraB.Alpha),
		differ("--lora-targets", loraA.Targets, loraB.Targets),
	)
}

func diffConvnet(a, b convnet.Config) string {
	return cmp.Or(
		differ("the pictures' width and height (--picture-size, --data)", [2]int{a.Width, a.Height}, [2]int{b.Width, b.Height}),
		differ("the filters (--layers, --width)", a.Filters, b.Filters),
		differ("--augment", a.Augment, b.Augment),
	)
}

func differ[T any](what string, a, b T) string {
	if reflect.DeepEqual(a, b) {
		return ""
	}
	return fmt.Sprintf("%s: %.300s against %.300s", what, fmt.Sprintf("%+v", a), fmt.Sprintf("%+v", b))
}

// brief shortens a fingerprint to what still tells two apart.
func brief(fingerprint string) string { return fmt.Sprintf("%.16s", cmp.Or(fingerprint, "none")) }
