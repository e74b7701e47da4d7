package fleetsim

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/dustin/go-humanize"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/large-fleets.md")

// figure rounds to three digits.
func figure(x float64) string {
	_, _ = fmt.Sscan(fmt.Sprintf("%.3g", x), &x)
	return humanize.Commaf(x)
}

func mixedRow(net network, model string, batch int) string {
	o, alone := simulate(net, model, batch, mixed), simulate(net, model, batch, []device{server})
	return fmt.Sprintf("| %s | `%s` | %s | %s | %s | %.0f%% | %.2fx | %.0f | %.0f | %.0f | %.0f |",
		net.name, model, humanize.Comma(int64(batch)), figure(o.seconds), figure(o.speed), 100*o.ofSum, o.speed/alone.speed,
		o.working[server], o.working[desktop], o.working[laptop], o.working[pi])
}

func growthRow(net network, model string, batch int) string {
	row := fmt.Sprintf("| %s | `%s` | %s |", net.name, model, humanize.Comma(int64(batch)))
	var o outcome
	for _, n := range []int{1, 4, 10, 40, 400} {
		o = simulate(net, model, batch, many(n, desktop))
		row += fmt.Sprintf(" %s |", figure(o.speed))
	}
	return row + fmt.Sprintf(" %.0f |", o.working[desktop])
}

func table(row func(network, string, int) string, batches ...int) string {
	rows := make([]string, len(networks)*len(models)*len(batches))
	var all sync.WaitGroup
	for i := range rows {
		net, model, batch := networks[i/len(batches)/len(models)], models[i/len(batches)%len(models)], batches[i%len(batches)]
		all.Go(func() { rows[i] = row(net, model, batch) + "\n" })
	}
	all.Wait()
	return strings.Join(rows, "")
}

func TestPageIsCurrent(t *testing.T) {
	if testing.Short() || runtime.GOARCH != "amd64" {
		t.Skip("it takes seconds, and fused multiply-adds would change its last digits")
	}
	const path = "../../../docs/large-fleets.md"
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	have := strings.ReplaceAll(string(data), "\r\n", "\n")
	prose := regexp.MustCompile("(?m)(^\\| \\w+ \\| `llama.*\n)+").Split(have, -1)
	if len(prose) != 3 {
		t.Fatalf("the page has %d tables of results, want 2", len(prose)-1)
	}
	first, second := table(mixedRow, 32, 512, 4096), table(growthRow, 512, 4096)
	t.Logf("\n%s\n%s", first, second)
	switch want := prose[0] + first + prose[1] + second + prose[2]; {
	case *update:
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	case have != want:
		t.Error("docs/large-fleets.md is out of date; run go test ./internal/testing/fleetsim -run Page -update, and read its prose again")
	}
}
