package dashboard

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/swarm/swarm/internal/status"
)

func TestTable(t *testing.T) {
	run := madeUpRun(2, 100)
	w := &run.Workers[1]
	w.State, w.Reason, w.Celsius, w.Throttled, w.SamplesPerSecond = status.Standby, "too slow", 83, true, 1234.4
	got := strings.Join(strings.Fields(Table(run)), " ")
	for _, want := range []string{
		"[##################......] step 75 of 100, 2m14s left",
		"260 MB up, 250 MB down, 20 GB saved (40.0x)",
		run.Limit().Text,
		"pi-1 Raspberry Pi 4 Model B Rev 1.4 rpi4-4g 8 x 2 50% 1,234 20/40 Mbit/s 83°C throttled standby: too slow",
		"step 120 pi-1 fell silent",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, Table(run))
		}
	}
}

// Whatever a server sends, its table is plain lines of text.
func FuzzTable(f *testing.F) {
	hostile, _ := Encode(hostileRun())
	f.Add(hostile)
	f.Add([]byte(`{"step":-5,"steps":1,"heat":{"columns":2,"tensors":["a"],"updates":[1]},"rounds":[{}]}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		var run status.Run
		if json.Unmarshal(reply, &run) != nil {
			return
		}
		text := Table(&run) + new(status.Telemetry).Lines(&run)
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Count(text, "\n") > 15+3*len(run.Workers) {
			t.Errorf("%q", text)
		}
	})
}
