package plan

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/profile"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/large-fleets.md")

const mbit = 1e6 / 8 * payloadShare

// The page states these too.
var networks = []struct {
	name string
	link simulate.Link
}{
	{"cable", linkOf(1e9)},
	{"WiFi", simulate.Link{Down: 100 * mbit, HalfDuplex: true, RoundTrip: 0.005}},
	{"uplink", simulate.Link{Down: 10 * mbit, Up: 50 * mbit, RoundTrip: 0.03}},
}

// plannerFor returns that of a run of that length.
func plannerFor(t *testing.T, link simulate.Link, model, profiles string, length time.Duration) *planner {
	o := on(t, coordinator.Config{Model: model, Duration: length, Seed: 1}, profiles, "")
	o.Link = link
	p, err := newPlanner(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// race returns the seconds that a fleet needs for the loss which one machine reaches in that
// time, and the plan of a run of about that length.
func race(t *testing.T, link simulate.Link, model, one, profiles string, length time.Duration) (float64, *planner) {
	p := plannerFor(t, link, model, one+":link=local", length)
	alone, err := simulate.Run(t.Context(), p.work.Job, p.fleet())
	if err != nil {
		t.Fatal(err)
	}
	p = plannerFor(t, link, model, profiles, length)
	seconds, nearest, err := simulate.SecondsToMatch(t.Context(), p.work.Job, p.fleet(), alone)
	if err != nil {
		t.Fatal(err)
	}
	p.describeOutcome(nearest)
	return seconds, p
}

func mixedCells(t *testing.T, link simulate.Link, model string, length time.Duration) []any {
	seconds, p := race(t, link, model, "server", "server 10xdesktop 10xlaptop 20xrpi4", length)
	cells := []any{span(seconds), fmt.Sprintf("%.1fx", length.Seconds()/seconds), p.Recipe.GlobalBatch, p.Recipe.LocalSteps}
	for _, c := range p.crews {
		cells = append(cells, c.Working)
	}
	return cells
}

func growthCells(t *testing.T, link simulate.Link, model string, length time.Duration) (cells []any) {
	var used int
	for _, n := range []int{4, 10, 40, 400} {
		seconds, p := race(t, link, model, "desktop", fmt.Sprintf("%dxdesktop", n), length)
		cells, used = append(cells, fmt.Sprintf("%.1fx", length.Seconds()/seconds)), p.crews[0].Working
	}
	return append(cells, used)
}

func table(t *testing.T, cells func(*testing.T, simulate.Link, string, time.Duration) []any) string {
	var rows strings.Builder
	for _, network := range networks {
		for _, job := range []struct {
			model  string
			length time.Duration
		}{{"llama-small", 10 * time.Minute}, {"llama-medium", time.Hour}, {"llama-medium", 24 * time.Hour}} {
			fmt.Fprintf(&rows, "| %s | `%s` | %s |", network.name, job.model, span(job.length.Seconds()))
			for _, cell := range cells(t, network.link, job.model, job.length) {
				fmt.Fprintf(&rows, " %v |", cell)
			}
			rows.WriteString("\n")
		}
	}
	return rows.String()
}

func readPage(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestPageIsCurrent(t *testing.T) {
	if testing.Short() || runtime.GOARCH != "amd64" {
		t.Skip("it takes seconds, and fused multiply-adds would change its last digits")
	}
	const path = "../../../docs/large-fleets.md"
	have := readPage(t, path)
	prose := regexp.MustCompile("(?m)(^\\| \\w+ \\| `llama.*\n)+").Split(have, -1)
	if len(prose) != 3 {
		t.Fatalf("the page has %d tables of results, want 2", len(prose)-1)
	}
	first, second := table(t, mixedCells), table(t, growthCells)
	t.Logf("\n%s\n%s", first, second)
	switch want := prose[0] + first + prose[1] + second + prose[2]; {
	case *update:
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	case have != want:
		t.Error("docs/large-fleets.md is out of date; run go test ./internal/tool/plan -run Page -update, and read its prose again")
	}
}

func TestManualHasEveryProfilesGuesses(t *testing.T) {
	page := readPage(t, "../../../docs/planning.md")
	for p := range profile.Unknown + 1 {
		c := classes[p]
		if row := fmt.Sprintf("| `%v` | %g | %d |", p, c.gflops, c.memoryGiB); c.gflops == 0 || !strings.Contains(page, row) {
			t.Errorf("docs/planning.md lacks %s", row)
		}
	}
}
