package console

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/swarm/swarm/internal/watch/status"
)

// fleetOf is a run three quarters done, in which pi-N has done N samples.
func fleetOf(workers int) *status.Run {
	run := &status.Run{
		State: status.Training, Model: "llama-small", Step: 75, Steps: 100, Samples: 48_000, SecondsLeft: 134,
		Traffic: status.Traffic{Up: 260e6, Down: 250e6, Coded: 500e6, Plain: 20e9},
		Events:  []status.Event{{Step: 70, Text: "pi-1 joined"}},
	}
	for i := range workers {
		run.Workers = append(run.Workers, status.Worker{
			Name: fmt.Sprint("pi-", i), State: status.Working, Profile: "rpi4-4g", Hardware: status.Hardware{Name: "Raspberry Pi 4"},
			BatchSize: 8, AccumulationSteps: 2, Samples: int64(i), Share: 1 / float64(workers), UpBytesPerSecond: 2.5e6, DownBytesPerSecond: 5e6,
		})
	}
	return run
}

// inOrder checks that text has each part after the one before, however it is spaced.
func inOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("no %q in its place in\n%s", part, text)
		}
	}
}

func TestTable(t *testing.T) {
	run := fleetOf(2)
	w := &run.Workers[1]
	w.State, w.Reason, w.Celsius, w.Throttled, w.SamplesPerSecond = status.Standby, "too slow", 83, true, 1234.4
	inOrder(t, Table(run),
		"[##################......] step 75 of 100, 2m14s left",
		"260 MB up, 250 MB down, 20 GB saved (40.0x)",
		run.Limit().Text,
		"pi-0",
		"pi-1 Raspberry Pi 4 rpi4-4g 8 x 2 50% 1,234 20/40 Mbit/s 83°C throttled standby: too slow",
		"step 70 pi-1 joined")

	run.State, run.Reason = status.Waiting, "waiting for workers"
	inOrder(t, Table(run), "llama-small, waiting for workers Progress")
}

func TestLargeFleetShowsItsTroubleFirst(t *testing.T) {
	run := fleetOf(1000)
	run.Workers[0].State, run.Workers[700].Throttled, run.Workers[900].State = status.Gone, true, status.Silent
	text := Table(run)
	inOrder(t, text, "998 working, 1 silent, 1 gone", "STATE pi-900 ", "pi-700 ", "pi-1 ", "pi-48 ", "and 950 more")
	if rows := strings.Count(text, "rpi4-4g"); rows != maxRows || run.Workers[0].Name != "pi-0" {
		t.Errorf("%d rows, and the run's first worker is now %s", rows, run.Workers[0].Name)
	}
}

func TestReportOfALargeFleetNamesWhoDidMost(t *testing.T) {
	var text strings.Builder
	Report(&text, fleetOf(1000))
	inOrder(t, text.String(), "SHARE pi-999 ", "pi-950 ", "and 950 more")
}

// Whatever a server sends, its table is plain lines of text.
func FuzzTable(f *testing.F) {
	const hostile = "a\n\t\x1b[2J\u202e"
	run := fleetOf(2)
	w := &run.Workers[0]
	for _, s := range []*string{&run.Model, &run.Data, &run.Reason, &run.Events[0].Text, &w.Name, &w.Reason, &w.Profile, &w.Hardware.Name, &w.Hardware.GPUName} {
		*s = hostile
	}
	w.State = status.Silent
	seed, _ := json.Marshal(run)
	f.Add(seed)
	f.Add([]byte(`{"step":-5,"steps":1,"heat":{"columns":2,"tensors":["a"],"updates":[1]},"rounds":[{}]}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		var run status.Run
		if json.Unmarshal(reply, &run) != nil {
			return
		}
		text := Table(&run) + new(status.Telemetry).Lines(&run)
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Count(text, "\n") > 18+3*len(run.Workers) {
			t.Errorf("%q", text)
		}
	})
}
