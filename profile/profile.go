// Package profile finds out what a machine is, and decides how much of it a
// worker may use.
//
// Detection is best-effort and never fails: what cannot be read is left zero.
// Every decision is a pure function of a [Hardware] value, and comes with its
// reason in words.
package profile

import (
	"fmt"
	"strings"
)

// A Profile is a class of machine. It sets a worker's batch size and its first
// share of a step. The numbers travel on the wire; one that this version does
// not know acts as [Unknown].
type Profile uint32

// The profiles. Every number up to Unknown is one.
const (
	RPi3 Profile = iota
	RPi4With2G
	RPi4With4G
	RPi4With8G
	LaptopLight
	LaptopMid
	DesktopMid
	DesktopHeavy
	Server
	Unknown
)

var profiles = [...]struct {
	name                string
	batch, accumulation int
}{
	RPi3:         {"rpi3", 2, 100},
	RPi4With2G:   {"rpi4-2g", 4, 100},
	RPi4With4G:   {"rpi4-4g", 8, 50},
	RPi4With8G:   {"rpi4-8g", 16, 50},
	LaptopLight:  {"laptop-light", 16, 50},
	LaptopMid:    {"laptop-mid", 32, 25},
	DesktopMid:   {"desktop-mid", 64, 25},
	DesktopHeavy: {"desktop-heavy", 128, 10},
	Server:       {"server", 256, 5},
	Unknown:      {"unknown", 8, 50},
}

func (p Profile) String() string { return profiles[min(p, Unknown)].name }

// Batch returns the samples in one forward pass.
func (p Profile) Batch() int { return profiles[min(p, Unknown)].batch }

// Accumulation returns the forward passes behind one gradient.
func (p Profile) Accumulation() int { return profiles[min(p, Unknown)].accumulation }

// Parse returns the profile with the given name, in any letter case.
func Parse(name string) (Profile, error) {
	var names []string
	for i, p := range profiles {
		if strings.EqualFold(p.name, strings.TrimSpace(name)) {
			return Profile(i), nil
		}
		names = append(names, p.name)
	}
	return Unknown, fmt.Errorf("no profile is named %.40q; choose one of %s", name, strings.Join(names, ", "))
}

// classify returns the machine's profile, and why.
func classify(h Hardware) (Profile, string) {
	if h.MemoryBytes <= 0 {
		return Unknown, "the size of memory could not be read"
	}
	size := soldGiB(h.MemoryBytes)
	arm := h.OS == "linux" && (h.Arch == "arm" || h.Arch == "arm64")
	facts := fmt.Sprintf("%s and %s: ", describeMemory(h), count(h.Cores, "core"))
	switch {
	case arm && size <= 1:
		return RPi3, facts + "ARM with up to 1 GiB"
	case arm && size <= 2:
		return RPi4With2G, facts + "ARM with up to 2 GiB"
	case arm && size <= 4:
		return RPi4With4G, facts + "ARM with up to 4 GiB"
	case arm && h.Cores <= 4 && size <= 8:
		return RPi4With8G, facts + "ARM with up to 8 GiB and 4 cores"
	case arm && h.Cores <= 4 && strings.Contains(h.Name, "Raspberry Pi"):
		return RPi4With8G, facts + "a Raspberry Pi with over 4 GiB"
	case size >= 64 && h.Cores >= 16:
		return Server, facts + "at least 64 GiB and 16 cores"
	case size >= 32 && h.Cores >= 8:
		return DesktopHeavy, facts + "at least 32 GiB and 8 cores"
	case size >= 16 && h.Cores >= 4:
		return DesktopMid, facts + "at least 16 GiB and 4 cores"
	case size >= 16:
		return LaptopMid, facts + "at least 16 GiB, but under 4 cores"
	case size >= 8:
		return LaptopLight, facts + "at least 8 GiB"
	}
	return Unknown, facts + "under 8 GiB, and not an ARM board"
}

// describeMemory gives the true size of memory. The rules for 8 GiB and more ask
// for a least size, so there it also gives what that was rounded up to.
func describeMemory(h Hardware) string {
	text := size(h.MemoryBytes)
	if sold := int64(soldGiB(h.MemoryBytes)); sold >= 8 && text != size(sold<<30) {
		text += fmt.Sprintf(", which counts as %d GiB,", sold)
	}
	if h.Limits.MemoryBytes > 0 {
		text = "a limit of " + text
	}
	return text
}

// soldGiB returns the size that a machine reporting so many bytes is sold
// with: the next of 0.5, 1, 2, 3, 4, 6, 8, 12, 16, 24 ... GiB. Firmware and the
// kernel keep up to a fifth of it.
func soldGiB(bytes int64) float64 {
	reported := float64(bytes) / (1 << 30)
	for size := 0.5; ; size *= 2 {
		if reported <= size {
			return size
		}
		if size >= 2 && reported <= size*1.5 {
			return size * 1.5
		}
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
