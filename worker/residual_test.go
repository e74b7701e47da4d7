package worker

import (
	"errors"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/wire"
)

// Every lease has the gradient 8, 5, 1, and sends the largest of its three values.
// A script's words are: "lease", "step", "cut" for a link that ends, and "+2" or "-2"
// for the second lease being committed or dropped.
func TestResidual(t *testing.T) {
	const primed = "lease +1 step " // This leaves the residual 0, 5, 1.
	for script, want := range map[string][3]float32{
		"":                                {0, 5, 1},
		"lease +2":                        {8, 0, 2},
		"lease -2":                        {0, 5, 1},
		"lease lease +2 +3":               {8, 5, 3},
		"lease +2 lease +3":               {8, 5, 3},
		"lease lease +2 lease +3 +4":      {8, 10, 4},
		"lease +2 lease -3":               {8, 0, 2},
		"lease -2 lease +3":               {8, 0, 2},
		"lease lease -2 -3":               {0, 5, 1},
		"lease lease +2 -3":               {},
		"lease cut":                       {},
		"lease +2 lease cut":              {8, 0, 2},
		"lease -2 +2":                     {0, 5, 1},
		"lease +2 step lease lease +3 +4": {0, 10, 4},
	} {
		var r residual
		r.reset(3, true)
		lease := wire.Lease{Feedback: 1}
		send := func(codec compress.Kind, gradient ...float32) (sent [3]float32) {
			lease.Lease++
			c := compress.Codec{Kind: codec}
			piece, err := r.begin(lease, c)(new(compress.Encoder), nil, c, 0, gradient, 1)
			if err := errors.Join(err, new(compress.Decoder).Add(sent[:], piece)); err != nil {
				t.Fatal(err)
			}
			return sent
		}
		for word := range strings.FieldsSeq(primed + script + " step") {
			switch word {
			case "lease":
				send(compress.TopK, 8, 5, 1)
			case "step":
				lease.Step++
			case "cut":
				r.linkEnded()
			default:
				r.settle(int64(word[1]-'0'), map[byte]fate{'+': committed, '-': dropped}[word[0]])
			}
		}
		if got := send(compress.None, 0, 0, 0); got != want {
			t.Errorf("%q leaves %v, want %v", script, got, want)
		}
	}
}

func TestResidualThatDoesNotFitIsNotKept(t *testing.T) {
	var log transcript
	r := residual{log: zerolog.New(&log)}
	r.reset(1<<20, false)
	for range 2 {
		r.begin(wire.Lease{Feedback: 1}, compress.Codec{Kind: compress.TopK})
	}
	if r.feedback != nil || strings.Count(log.String(), "no room for its 8.0 MiB") != 1 {
		t.Errorf("it is kept, or the log is %q", &log)
	}
}
