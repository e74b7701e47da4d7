package plan

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/profile"
)

// thisMachine stands in the place of a profile's name.
const thisMachine = "this"

const maxGroupBytes = 200

// shortNames are for a class of machine that has several profiles.
var shortNames = map[string]profile.Profile{"rpi4": profile.RPi4With4G, "laptop": profile.LaptopMid, "desktop": profile.DesktopMid}

// A Group is some equal workers, as --profiles describes them. A zero field was not given.
type Group struct {
	name    string // as it was written, less its count
	count   int
	this    bool // They are like this machine, and have its profile.
	profile profile.Profile

	cores         float64 // of this machine's
	speed, gflops float64 // in samples per second; sustained in training
	memory        int64   // the budget, as --max-memory sets it
	link          simulate.Link
	local         bool // They are on the coordinator's machine.
}

var countPattern = regexp.MustCompile(`^([0-9]+)[xX]`)

// ParseGroup reads [COUNTx]PROFILE[:KEY=VALUE]..., such as 8xthis:cores=1/8.
func ParseGroup(text string) (Group, error) {
	g := Group{name: strings.TrimSpace(text), count: 1}
	if len(text) > maxGroupBytes {
		return g, fmt.Errorf("%.60q has %d bytes, and a worker's description can have up to %d", text, len(text), maxGroupBytes)
	}
	if match := countPattern.FindStringSubmatch(g.name); match != nil {
		count, err := strconv.Atoi(match[1])
		if err != nil || count < 1 || count > simulate.MaxMachines {
			return g, fmt.Errorf("the count in %.60q must be from 1 to %d", text, simulate.MaxMachines)
		}
		g.name, g.count = g.name[len(match[0]):], count
	}
	fields := strings.Split(g.name, ":")
	if err := g.setProfile(strings.ToLower(fields[0])); err != nil {
		return g, err
	}
	seen := map[string]bool{}
	for _, field := range fields[1:] {
		key, value, _ := strings.Cut(field, "=")
		key = strings.ToLower(key)
		if seen[key] {
			return g, fmt.Errorf("%.60q gives %s twice", text, key)
		}
		seen[key] = true
		if err := g.set(key, value); err != nil {
			return g, fmt.Errorf("in %.60q: %w", text, err)
		}
	}
	switch {
	case g.cores > 0 && !g.this:
		return g, fmt.Errorf("in %.60q: cores counts this machine's, as in this:cores=1/8; give a profile its speed or gflops", text)
	case g.speed > 0 && g.gflops > 0, g.cores > 0 && g.speed+g.gflops > 0:
		return g, fmt.Errorf("in %.60q: cores, speed and gflops all say how fast it is; give one of them", text)
	}
	return g, nil
}

func (g *Group) setProfile(name string) (err error) {
	short, isShort := shortNames[name]
	switch {
	case name == thisMachine:
		g.this = true
	case isShort:
		g.profile = short
	default:
		g.profile, err = profile.Parse(name)
	}
	if err != nil {
		return fmt.Errorf("%w; or %s for this machine; a count goes in front, as in 8xrpi4", err, thisMachine)
	}
	return nil
}

func (g *Group) set(key, value string) (err error) {
	switch key {
	case "cores":
		g.cores, err = parseNumber(value, 1e-3, maxCores)
	case "speed":
		g.speed, err = parseNumber(value, minSpeed, maxSpeed)
	case "gflops":
		g.gflops, err = parseNumber(value, 1e-3, 1e7)
	case "memory":
		bytes, parseErr := humanize.ParseBytes(value)
		if parseErr != nil || bytes < 1<<20 || bytes > 1<<50 {
			return fmt.Errorf("%.40q is not a size of 1MiB or more; write it like 512MiB or 2GB", value)
		}
		g.memory = int64(bytes)
	case "link":
		g.local = strings.EqualFold(value, "local")
		if !g.local {
			g.link, err = ParseLink(value)
		}
	default:
		return errors.New("after each colon comes cores=, speed=, gflops=, memory= or link=")
	}
	return err
}

// parseNumber reads a decimal or a fraction, which must lie within the bounds.
func parseNumber(text string, least, most float64) (float64, error) {
	above, below, isFraction := strings.Cut(text, "/")
	if !isFraction {
		below = "1"
	}
	numerator, errAbove := strconv.ParseFloat(above, 64)
	denominator, errBelow := strconv.ParseFloat(below, 64)
	if x := numerator / denominator; cmp.Or(errAbove, errBelow) == nil && x >= least && x <= most {
		return x, nil
	}
	return 0, fmt.Errorf("%.40q is not a number from %s to %s; write it like 2, 0.5 or 1/8", text, humanize.Commaf(least), humanize.Commaf(most))
}
