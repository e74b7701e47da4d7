package plan

import (
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/profile"
)

var goodGroups = map[string]Group{
	"rpi4":                       {name: "rpi4", count: 1, profile: profile.RPi4With4G},
	" 512XServer ":               {name: "Server", count: 512, profile: profile.Server},
	"8xthis:cores=1/8":           {name: "this:cores=1/8", count: 8, this: true, cores: 0.125},
	"this:link=local:GFLOPS=2.5": {name: "this:link=local:GFLOPS=2.5", count: 1, this: true, local: true, gflops: 2.5},
	"2xrpi3:speed=30:memory=1GiB:link=8mbit": {
		name: "rpi3:speed=30:memory=1GiB:link=8mbit", count: 2, profile: profile.RPi3, speed: 30, memory: 1 << 30, link: linkOf(8e6),
	},
}

var badGroups = map[string]string{
	"":                             "no profile is named",
	"toaster":                      "rpi3",
	"rpi4x8":                       "a count goes in front",
	"0xrpi4":                       "from 1 to 512",
	"513xrpi4":                     "from 1 to 512",
	"99999999999999999999999xrpi4": "from 1 to 512",
	"rpi4:":                        "after each colon",
	"rpi4:colour=red":              "after each colon",
	"rpi4:speed=1:speed=2":         "speed twice",
	"rpi4:speed=1:gflops=2":        "give one of them",
	"this:cores=1:speed=2":         "give one of them",
	"rpi4:cores=2":                 "this machine's",
	"rpi4:speed=0":                 "not a number from",
	"rpi4:speed=NaN":               "not a number from",
	"rpi4:speed=1/0":               "not a number from",
	"this:cores=1025":              "to 1,024",
	"rpi4:memory=12":               "not a size",
	"rpi4:memory=99EiB":            "not a size",
	"rpi4:speed=1." + strings.Repeat("0", 200): "up to 200",
	"rpi4:link=fast": "not a rate",
}

func TestParseGroup(t *testing.T) {
	for text, want := range goodGroups {
		if got, err := ParseGroup(text); err != nil || got != want {
			t.Errorf("%q: got %+v and %v, want %+v", text, got, err, want)
		}
	}
	for text, want := range badGroups {
		if _, err := ParseGroup(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseGroup(f *testing.F) {
	for text := range goodGroups {
		f.Add(text)
	}
	for text := range badGroups {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g, err := ParseGroup(text)
		if err != nil {
			if len(err.Error()) > 2000 {
				t.Errorf("the refusal has %d bytes", len(err.Error()))
			}
			return
		}
		within := func(x, least, most float64) bool { return x == 0 || x >= least && x <= most }
		if g.count < 1 || g.count > simulate.MaxMachines || g.memory < 0 || len(g.name) > maxGroupBytes ||
			!within(g.cores, 1e-3, maxCores) || !within(g.speed, minSpeed, maxSpeed) || !within(g.gflops, 1e-3, 1e7) {
			t.Errorf("%+v is out of bounds", g)
		}
		if again, err := ParseGroup(g.name); err != nil || again.profile != g.profile || again.speed != g.speed || again.link != g.link {
			t.Errorf("the name of %+v gives %+v and %v", g, again, err)
		}
	})
}
