package torch

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/testing/testenv"
)

func python(tb testing.TB) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("starts Python")
	}
	return testenv.Python(tb)
}

// start returns an engine that lasts as long as the test.
func start(tb testing.TB, o Options) *bridge {
	tb.Helper()
	o.Python, o.Threads = python(tb), 1
	e, err := Start(tb.Context(), o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		e.(*bridge).child.kill() // an orderly exit takes most of a second
		if err := e.Close(); err != nil {
			tb.Error(err)
		}
	})
	return e.(*bridge)
}

// task returns a task with a micro-batch for each list of sample numbers.
func task(kind engine.Kind, batches ...[]int64) engine.Task {
	t := engine.Task{Kind: kind, Version: 1}
	for _, numbers := range batches {
		batch := make(engine.Batch, len(numbers))
		for i, n := range numbers {
			batch[i].Number = n
		}
		t.Batches = append(t.Batches, batch)
	}
	return t
}

func run(tb testing.TB, e engine.Engine, task engine.Task) engine.Result {
	tb.Helper()
	result, err := e.Run(tb.Context(), task)
	if err != nil {
		tb.Fatal(err)
	}
	return result
}

func indexOf(e engine.Engine, name string) int {
	return slices.IndexFunc(e.Describe().Layout, func(t engine.Tensor) bool { return t.Name == name })
}

// part returns a tensor's share of one of the State's slices.
func part[T any](e engine.Engine, all []T, name string) []T {
	span := e.Describe().Layout.Spans()[indexOf(e, name)]
	return all[span.Start:span.End]
}

func buffer[T raw.Number](e engine.Engine, name string) *T {
	return &raw.Slice[T](part(e, e.State().Buffers, name))[0]
}

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-5*math.Abs(want) }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// messages collects what a logger is given.
type messages chan string

func newLog() (messages, zerolog.Logger) {
	m := make(messages, 1000)
	return m, zerolog.New(m)
}

func (m messages) Write(line []byte) (int, error) {
	var event struct{ Message string }
	err := json.Unmarshal(line, &event)
	m <- event.Message
	return len(line), err
}

// await skips to the first message that begins with prefix.
func (m messages) await(tb testing.TB, prefix string) string {
	tb.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case message := <-m:
			if strings.HasPrefix(message, prefix) {
				return message
			}
		case <-timeout:
			tb.Errorf("nothing logged begins with %q", prefix)
			return ""
		case <-tb.Context().Done():
			return ""
		}
	}
}
