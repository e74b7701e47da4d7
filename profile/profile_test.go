package profile

import (
	"math"
	"strings"
	"testing"
)

func TestProfileTable(t *testing.T) {
	for number, want := range []struct {
		name                string
		batch, accumulation int
	}{
		{"rpi3", 2, 100}, {"rpi4-2g", 4, 100}, {"rpi4-4g", 8, 50}, {"rpi4-8g", 16, 50}, {"laptop-light", 16, 50},
		{"laptop-mid", 32, 25}, {"desktop-mid", 64, 25}, {"desktop-heavy", 128, 10}, {"server", 256, 5}, {"unknown", 8, 50},
	} {
		p, err := Parse(strings.ToUpper(want.name))
		if err != nil || p != Profile(number) || p.String() != want.name || p.Batch() != want.batch || p.Accumulation() != want.accumulation {
			t.Errorf("%v: got number %d, %s, %d x %d, %v", want, p, p, p.Batch(), p.Accumulation(), err)
		}
	}
	if p := Profile(math.MaxUint32); p.String() != "unknown" || p.Batch() != 8 || p.Accumulation() != 50 {
		t.Errorf("a number out of range is %s", p)
	}
	if _, err := Parse("pi"); err == nil || !strings.Contains(err.Error(), "rpi4-2g") {
		t.Errorf("the error should list the names: %v", err)
	}
}

func TestClassifyAtEachEdge(t *testing.T) {
	for _, c := range []struct {
		system string
		memory int64
		cores  int
		want   Profile
	}{
		{"linux/arm", gib, 4, RPi3},
		{"linux/arm", gib + 1, 4, RPi4With2G},
		{"linux/arm64", 2*gib + 1, 4, RPi4With4G},
		{"linux/arm64", 4 * gib, 64, RPi4With4G},
		{"linux/arm64", 4*gib + 1, 4, RPi4With8G},
		{"linux/arm64", 6 * gib, 5, Unknown},
		{"linux/arm64", 8 * gib, 5, LaptopLight},
		{"linux/arm64", 16 * gib, 4, DesktopMid},
		{"linux/arm64", 0, 4, Unknown},
		{"darwin/arm64", 8 * gib, 4, LaptopLight},
		{"windows/arm64", 4 * gib, 4, Unknown},
		{"linux/riscv64", 4 * gib, 4, Unknown},
		{"linux/amd64", gib, 2, Unknown},
		{"linux/amd64", 6*gib + 1, 2, LaptopLight},
		{"linux/amd64", 12 * gib, 8, LaptopLight},
		{"linux/amd64", 15 * gib, 3, LaptopMid},
		{"linux/amd64", 15 * gib, 4, DesktopMid},
		{"linux/amd64", 24 * gib, 16, DesktopMid},
		{"linux/amd64", 31 * gib, 7, DesktopMid},
		{"linux/amd64", 31 * gib, 8, DesktopHeavy},
		{"linux/amd64", 48 * gib, 16, DesktopHeavy},
		{"linux/amd64", 62 * gib, 15, DesktopHeavy},
		{"linux/amd64", 62 * gib, 16, Server},
		{"linux/amd64", math.MaxInt64, 16, Server},
	} {
		h := Hardware{MemoryBytes: c.memory, Cores: c.cores}
		h.OS, h.Arch, _ = strings.Cut(c.system, "/")
		if got, reason := classify(h); got != c.want || reason == "" {
			t.Errorf("%+v: got %s (%s)", c, got, reason)
		}
	}
}

func TestID(t *testing.T) {
	pi := Hardware{Name: "Raspberry Pi 5 Model B Rev 1.0", Cores: 4, MemoryBytes: 8246272 << 10}
	// Coordinators remember speeds under this value, so it must never change.
	if got, want := pi.ID(), "hw-7171be4b80f7d2f7"; got != want {
		t.Errorf("ID = %s, want %s", got, want)
	}
	twin := pi
	twin.MemoryBytes, twin.FreeBytes, twin.Celsius = pi.MemoryBytes-20*mib, gib, 60
	if twin.ID() != pi.ID() {
		t.Error("a twin with another kernel has another ID")
	}
	for _, other := range []Hardware{
		{Name: "Orange Pi 5", Cores: 4, MemoryBytes: pi.MemoryBytes},
		{Name: pi.Name, Cores: 2, MemoryBytes: pi.MemoryBytes},
		{Name: pi.Name, Cores: 4, MemoryBytes: 4 * gib},
	} {
		if other.ID() == pi.ID() {
			t.Errorf("%+v shares the Pi's ID", other)
		}
	}
	graviton := files{"proc/cpuinfo": cpuinfo(0, 2, arm64Core("0xd0c"))}.hardware()
	renamed := graviton
	renamed.Name = "a better name for that part"
	if renamed.ID() != graviton.ID() {
		t.Error("naming an ARM part changes the ID")
	}
}
